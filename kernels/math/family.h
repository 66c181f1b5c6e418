#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_math_family[];

extern const tr_kernel_def_t tr_add_kernels[];
extern const tr_kernel_def_t tr_binary_kernels[];
extern const tr_kernel_def_t tr_broadcast_args_kernels[];
extern const tr_kernel_def_t tr_cast_kernels[];
extern const tr_kernel_def_t tr_check_numerics_kernels[];
extern const tr_kernel_def_t tr_cross_kernels[];
extern const tr_kernel_def_t tr_fused_kernels[];
extern const tr_kernel_def_t tr_sequence_kernels[];
extern const tr_kernel_def_t tr_ternary_kernels[];
extern const tr_kernel_def_t tr_unary_kernels[];

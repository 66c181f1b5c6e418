#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_reduce_family[];

extern const tr_kernel_def_t tr_arg_extreme_kernels[];
extern const tr_kernel_def_t tr_reduction_kernels[];
extern const tr_kernel_def_t tr_scan_kernels[];
extern const tr_kernel_def_t tr_softmax_kernels[];

#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_ragged_family[];

extern const tr_kernel_def_t tr_ragged_cross_kernels[];
extern const tr_kernel_def_t tr_ragged_gather_kernels[];
extern const tr_kernel_def_t tr_ragged_range_kernels[];
extern const tr_kernel_def_t tr_ragged_to_dense_kernels[];
extern const tr_kernel_def_t tr_ragged_to_sparse_kernels[];
extern const tr_kernel_def_t tr_ragged_variant_kernels[];

#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_segment_family[];

extern const tr_kernel_def_t tr_bincount_kernels[];
extern const tr_kernel_def_t tr_bucket_kernels[];
extern const tr_kernel_def_t tr_segment_gradient_kernels[];
extern const tr_kernel_def_t tr_segment_kernels[];

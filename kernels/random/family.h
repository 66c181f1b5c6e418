#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_random_family[];

extern const tr_kernel_def_t tr_random_fill_kernels[];
extern const tr_kernel_def_t tr_random_shuffle_kernels[];
extern const tr_kernel_def_t tr_random_source_kernels[];

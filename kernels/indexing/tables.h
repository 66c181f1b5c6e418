#pragma once

#include "executor/kernel.h"

extern const tr_kernel_def_t tr_edit_distance_kernels[];
extern const tr_kernel_def_t tr_gather_kernels[];
extern const tr_kernel_def_t tr_partition_kernels[];
extern const tr_kernel_def_t tr_scatter_kernels[];
extern const tr_kernel_def_t tr_search_kernels[];
extern const tr_kernel_def_t tr_unique_kernels[];

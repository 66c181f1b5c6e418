#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_queues_family[];

extern const tr_kernel_def_t tr_barrier_kernels[];
extern const tr_kernel_def_t tr_queue_kernels[];
extern const tr_kernel_def_t tr_staging_kernels[];

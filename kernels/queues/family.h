#pragma once

#include "executor/kernel.h"
#include "kernels/common/saveable.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_queues_family[];

extern const tr_kernel_def_t tr_barrier_kernels[];
extern const tr_kernel_def_t tr_queue_kernels[];
extern const tr_kernel_def_t tr_staging_kernels[];

extern const tr_saveable_t tr_saveable_barrier;
extern const tr_saveable_t tr_saveable_queue;
extern const tr_saveable_t tr_saveable_staging_area;
extern const tr_saveable_t tr_saveable_staging_map;

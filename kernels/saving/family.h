// Internal ops with which a job saves and restores its state. services/jobs/checkpoint_graph.h puts them together.
#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_saving_family[];

extern const tr_kernel_def_t tr_resource_saving_kernels[];
extern const tr_kernel_def_t tr_snapshot_kernels[];
extern const tr_kernel_def_t tr_table_restoring_kernels[];

#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_summary_family[];

extern const tr_kernel_def_t tr_event_file_kernels[];
extern const tr_kernel_def_t tr_summary_kernels[];

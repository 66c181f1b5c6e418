#pragma once

#include "executor/kernel.h"
#include "kernels/common/saveable.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_training_family[];

extern const tr_kernel_def_t tr_accumulator_kernels[];
extern const tr_kernel_def_t tr_optimizer_kernels[];

extern const tr_saveable_t tr_saveable_accumulator;

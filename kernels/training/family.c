#include "kernels/training/family.h"

const tr_kernel_def_t *const tr_training_family[] = {
    tr_accumulator_kernels,
    tr_optimizer_kernels,
    NULL,
};

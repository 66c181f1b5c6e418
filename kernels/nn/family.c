#include "kernels/nn/family.h"

const tr_kernel_def_t *const tr_nn_family[] = {NULL};

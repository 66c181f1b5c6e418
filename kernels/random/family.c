#include "kernels/random/family.h"

const tr_kernel_def_t *const tr_random_family[] = {NULL};

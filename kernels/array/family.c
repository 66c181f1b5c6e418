#include "kernels/array/family.h"

const tr_kernel_def_t *const tr_array_family[] = {NULL};

#include "kernels/math/family.h"

const tr_kernel_def_t *const tr_math_family[] = {NULL};

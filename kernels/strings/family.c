#include "kernels/strings/family.h"

const tr_kernel_def_t *const tr_strings_family[] = {NULL};

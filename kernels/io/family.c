#include "kernels/io/family.h"

const tr_kernel_def_t *const tr_io_family[] = {NULL};

#include "kernels/state/family.h"

const tr_kernel_def_t *const tr_state_family[] = {NULL};

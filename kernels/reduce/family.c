#include "kernels/reduce/family.h"

const tr_kernel_def_t *const tr_reduce_family[] = {
    tr_arg_extreme_kernels, tr_reduction_kernels, tr_scan_kernels, tr_softmax_kernels, NULL,
};

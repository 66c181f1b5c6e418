#include "kernels/segment/family.h"

const tr_kernel_def_t *const tr_segment_family[] = {
    tr_bincount_kernels, tr_bucket_kernels, tr_segment_gradient_kernels, tr_segment_kernels, NULL,
};

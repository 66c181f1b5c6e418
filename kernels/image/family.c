#include "kernels/image/family.h"

const tr_kernel_def_t *const tr_image_family[] = {
    tr_codec_kernels,
    tr_resize_kernels,
    NULL,
};

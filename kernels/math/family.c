#include "kernels/math/family.h"

const tr_kernel_def_t *const tr_math_family[] = {
    tr_add_kernels,
    tr_binary_kernels,
    tr_broadcast_args_kernels,
    tr_cast_kernels,
    tr_check_numerics_kernels,
    tr_cross_kernels,
    tr_fused_kernels,
    tr_sequence_kernels,
    tr_ternary_kernels,
    tr_unary_kernels,
    NULL,
};

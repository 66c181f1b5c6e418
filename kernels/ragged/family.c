#include "kernels/ragged/family.h"

const tr_kernel_def_t *const tr_ragged_family[] = {
    tr_ragged_cross_kernels,      //
    tr_ragged_gather_kernels,     //
    tr_ragged_range_kernels,      //
    tr_ragged_to_dense_kernels,   //
    tr_ragged_to_sparse_kernels,  //
    tr_ragged_variant_kernels,    //
    NULL,
};

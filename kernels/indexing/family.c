#include "kernels/indexing/family.h"

#include "kernels/indexing/tables.h"

const tr_kernel_def_t *const tr_indexing_family[] = {
    tr_edit_distance_kernels,
    tr_gather_kernels,
    tr_partition_kernels,
    tr_scatter_kernels,
    tr_search_kernels,
    tr_unique_kernels,
    NULL,
};

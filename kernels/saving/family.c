#include "kernels/saving/family.h"

const tr_kernel_def_t *const tr_saving_family[] = {
    tr_resource_saving_kernels,
    tr_snapshot_kernels,
    tr_table_restoring_kernels,
    NULL,
};

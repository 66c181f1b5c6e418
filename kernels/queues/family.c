#include "kernels/queues/family.h"

const tr_kernel_def_t *const tr_queues_family[] = {
    tr_barrier_kernels,
    tr_queue_kernels,
    tr_staging_kernels,
    NULL,
};

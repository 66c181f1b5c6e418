#include "kernels/summary/family.h"

const tr_kernel_def_t *const tr_summary_family[] = {
    tr_event_file_kernels,
    tr_summary_kernels,
    NULL,
};

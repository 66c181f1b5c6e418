#include "kernels/tables/family.h"

const tr_kernel_def_t *const tr_tables_family[] = {
    tr_table_kernels,
    tr_table_maker_kernels,
    tr_table_text_file_kernels,
    NULL,
};

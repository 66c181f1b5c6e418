#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_tables_family[];

extern const tr_kernel_def_t tr_table_kernels[];
extern const tr_kernel_def_t tr_table_maker_kernels[];
extern const tr_kernel_def_t tr_table_text_file_kernels[];

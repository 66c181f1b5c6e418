#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_io_family[];

extern const tr_kernel_def_t tr_checkpoint_kernels[];
extern const tr_kernel_def_t tr_restore_kernels[];
extern const tr_kernel_def_t tr_logging_kernels[];
extern const tr_kernel_def_t tr_reader_kernels[];
extern const tr_kernel_def_t tr_relay_kernels[];
extern const tr_kernel_def_t tr_remap_matrix_kernels[];
extern const tr_kernel_def_t tr_restore_v1_kernels[];
extern const tr_kernel_def_t tr_vocabulary_kernels[];
extern const tr_kernel_def_t tr_whole_file_kernels[];

#include "kernels/io/family.h"

const tr_kernel_def_t *const tr_io_family[] = {
    tr_checkpoint_kernels,   tr_restore_kernels,    tr_logging_kernels,    tr_reader_kernels,     tr_relay_kernels,
    tr_remap_matrix_kernels, tr_restore_v1_kernels, tr_vocabulary_kernels, tr_whole_file_kernels, NULL,
};

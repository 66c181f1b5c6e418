#include "kernels/strings/family.h"

const tr_kernel_def_t *const tr_strings_family[] = {
    tr_base64_kernels, tr_cut_kernels,     tr_format_kernels,
    tr_hash_kernels,   tr_join_kernels,    tr_number_text_kernels,
    tr_regex_kernels,  tr_unicode_kernels, NULL,
};

#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_strings_family[];

extern const tr_kernel_def_t tr_base64_kernels[];
extern const tr_kernel_def_t tr_cut_kernels[];
extern const tr_kernel_def_t tr_format_kernels[];
extern const tr_kernel_def_t tr_hash_kernels[];
extern const tr_kernel_def_t tr_join_kernels[];
extern const tr_kernel_def_t tr_number_text_kernels[];
extern const tr_kernel_def_t tr_regex_kernels[];
extern const tr_kernel_def_t tr_unicode_kernels[];

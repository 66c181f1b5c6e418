#pragma once

#include "executor/kernel.h"

// The tables of this family, ending with NULL.
extern const tr_kernel_def_t *const tr_state_family[];

extern const tr_kernel_def_t tr_access_kernels[];
extern const tr_kernel_def_t tr_declaration_kernels[];
extern const tr_kernel_def_t tr_mutex_kernels[];
extern const tr_kernel_def_t tr_session_tensor_kernels[];

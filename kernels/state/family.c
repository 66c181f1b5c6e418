#include "kernels/state/family.h"

const tr_kernel_def_t *const tr_state_family[] = {
    tr_access_kernels, tr_declaration_kernels, tr_mutex_kernels, tr_session_tensor_kernels, NULL,
};

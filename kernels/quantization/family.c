#include "kernels/quantization/family.h"

#include "kernels/quantization/tables.h"

const tr_kernel_def_t *const tr_quantization_family[] = {
    tr_quantize_kernels,
    tr_simulated_quantization_kernels,
    NULL,
};

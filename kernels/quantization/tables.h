#pragma once

#include "executor/kernel.h"

extern const tr_kernel_def_t tr_quantize_kernels[];
extern const tr_kernel_def_t tr_simulated_quantization_kernels[];

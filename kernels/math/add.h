#pragma once

#include "executor/kernel.h"

// The sum of two tensors of one dtype and shape, as AddN gives it. Variants are added item by item, and an empty
// tensor, item or variant counts as zero.
tr_status_t tr_add_tensors(const tr_call_t *call, const tr_tensor_t *a, const tr_tensor_t *b, tr_tensor_t *out_sum);

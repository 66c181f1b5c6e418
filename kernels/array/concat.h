#pragma once

#include "executor/kernel.h"

// Joins one or more tensors of one dtype along `axis`, which may be negative. Checks their shapes.
tr_status_t tr_concat(const tr_call_t *call, const tr_tensor_t *pieces, int count, int64_t axis,
                      tr_tensor_t *out_tensor);

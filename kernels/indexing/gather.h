#pragma once

#include "executor/kernel.h"

// Takes the slices of `params` along `axis` that `indices` name, and checks those. The first `batch_rank` dimensions
// of both are the same, and no more than `axis`.
tr_status_t tr_gather(const tr_call_t *call, const tr_tensor_t *params, const tr_tensor_t *indices, int axis,
                      int batch_rank, tr_tensor_t *out_tensor);

// Joins the elements of a list or a TensorArray into one tensor. Elements that are not set count as zeros.
#pragma once

#include "kernels/common/batch.h"

// Stacks `items`, or those that `indices` picks unless it is NULL, into the first output. The indices have been
// checked. `shape` is what is known of the elements' shape; the elements that are set must determine the rest.
tr_status_t tr_stack_elements(tr_call_t *call, tr_dtype_t dtype, tr_dims_t *shape, const tr_tensor_t *items,
                              int64_t count, const tr_tensor_t *indices);

// Concatenates `items` along their first dimension into the first output. `row_shape` is what is known of the other
// dimensions. The second output is an int64 vector of the first dimensions, which the caller has filled in.
tr_status_t tr_concatenate_elements(tr_call_t *call, tr_dtype_t dtype, tr_dims_t *row_shape, const tr_tensor_t *items);

// Takes a sparse tensor apart along its first axis, and stacks sparse tensors along new ones.
//
// Many sparse tensors are held as one variant tensor whose last dimension is 3. Each of its elements boxes one part.
#pragma once

#include "kernels/sparse/sparse.h"

// Consumes `part`, and boxes it as element `index`.
tr_status_t tr_box_part(tr_tensor_t *part, tr_tensor_t *boxes, int64_t index);

// What element `index` boxes, or NULL if it is not such a box.
const tr_tensor_t *tr_boxed_part(const tr_tensor_t *boxes, int64_t index);

// Makes three boxes of the three inputs, as they are.
tr_status_t tr_sparse_box(const tr_call_t *call, tr_tensor_t *out_boxes);

// Makes a row of boxes for each row of the sparse tensor in the three inputs.
tr_status_t tr_sparse_unstack(const tr_call_t *call, tr_tensor_t *out_boxes);

// Makes the three outputs. Their shape is that of `boxes` without its last dimension, followed by the largest of each
// dimension of the boxed tensors.
tr_status_t tr_sparse_stack(tr_call_t *call, const tr_tensor_t *boxes, tr_dtype_t dtype);

double tr_sparse_unstack_work(const tr_call_t *call);

// For ops that cannot tell how much the boxes hold without opening them.
double tr_sparse_stack_work(const tr_call_t *call);

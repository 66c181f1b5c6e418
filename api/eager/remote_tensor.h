// The tensors that tasks keep for an eager context, and the requests that make, move and drop them. The local task is
// "remote" too, since it is reached through EagerService like any other. The calls block unless they say otherwise.
#pragma once

#include "api/eager/client.h"
#include "graph/node.h"
#include "tensor/tensor.h"

// Names a tensor on a task, as TensorFlow's RemoteTensorHandle does. A zeroed struct names no tensor.
typedef struct {
  int32_t task;
  int32_t output;
  int64_t op_id;
  tr_dtype_t dtype;
} tr_remote_tensor_t;

// Returns the name of the first output of a new op. The tensor does not exist yet.
tr_remote_tensor_t tr_remote_tensor_new(tr_eager_client_t *client, int32_t task, tr_dtype_t dtype);

// Does not wait. It does no harm if the tensor was never made.
void tr_remote_tensor_drop(tr_eager_client_t *client, tr_remote_tensor_t tensor);

// Runs the op or function of `node` on a task, which keeps the outputs under `op_id`. The response lives in `arena`.
tr_status_t tr_remote_op_run(tr_eager_client_t *client, int32_t task, int64_t op_id, const tr_node_t *node,
                             const tr_remote_tensor_t *inputs, size_t input_count, int64_t deadline, tr_arena_t *arena,
                             Tensorflow__Eager__QueueResponse **out_response);

// Creates `tensor` on its task, with this value.
tr_status_t tr_remote_tensor_write(tr_eager_client_t *client, tr_remote_tensor_t tensor, const tr_tensor_t *value,
                                   int64_t deadline);

tr_status_t tr_remote_tensor_read(tr_eager_client_t *client, tr_remote_tensor_t tensor, int64_t deadline,
                                  tr_tensor_t *out_value);

// Creates `to` on its task, with the value of `from`.
tr_status_t tr_remote_tensor_copy(tr_eager_client_t *client, tr_remote_tensor_t from, tr_remote_tensor_t to,
                                  int64_t deadline);

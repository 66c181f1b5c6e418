// Applies an elementwise op to whole tensors: checks shapes, broadcasts, reuses buffers and shards.
#pragma once

#include "executor/kernel.h"
#include "kernels/math/elementwise.h"

// The state of these kernels starts with a tr_elementwise_t. `create` takes the op that the node names, for the dtype
// of its first input. The row's `data`, if any, names the float attr that is the op's parameter.
tr_status_t tr_elementwise_create(const tr_setup_t *setup, void *state);
tr_status_t tr_unary_compute(tr_call_t *call);
tr_status_t tr_binary_compute(tr_call_t *call);
double tr_elementwise_work(const tr_call_t *call);

// Sets the call's first output to the op of its inputs, taken to have `shapes`, which it broadcasts.
tr_status_t tr_elementwise_broadcast(tr_call_t *call, const tr_elementwise_t *op, const tr_shape_t *shapes);

// The number of elements in the shape that all the call's inputs broadcast to. They need not be compatible.
double tr_broadcast_count(const tr_call_t *call);

// Makes the call's first output, with the shape of `like`. Small ones are made without a call.
TR_ALWAYS_INLINE tr_status_t tr_output_shaped_like(tr_call_t *call, const tr_tensor_t *like, tr_dtype_t dtype) {
  if (like->count * tr_dtype_size(dtype) > TR_INLINE_BYTES || like->flags & TR_TENSOR_LONG_SHAPE) {
    return tr_call_output(call, 0, dtype, tr_tensor_shape(like));
  }
  tr_tensor_t *output = call->outputs;
  output->count = like->count;
  output->dtype = dtype;
  output->flags = 0;
  output->rank = like->rank;
  if (like->rank) memcpy(output->inline_dims, like->inline_dims, sizeof output->inline_dims);
  return TR_OK;
}

#define TR_ELEMENTWISE_KERNEL(compute_function, ...)                                                        \
  {                                                                                                         \
    .state_size = sizeof(tr_elementwise_t), .create = tr_elementwise_create, .compute = (compute_function), \
    .work = tr_elementwise_work, .signature = __VA_ARGS__                                                   \
  }
#define TR_UNARY_KERNEL(...) TR_ELEMENTWISE_KERNEL(tr_unary_compute, __VA_ARGS__)
#define TR_BINARY_KERNEL(...) TR_ELEMENTWISE_KERNEL(tr_binary_compute, __VA_ARGS__)

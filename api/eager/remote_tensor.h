// The tensors that tasks keep for a context, and the ops that make them. The calls block.
#pragma once

#include "api/eager/client.h"
#include "tensor/tensor.h"

typedef struct {
  int32_t task;
  int32_t output;
  int64_t op_id;  // Zero for no tensor.
  tr_dtype_t dtype;
} tr_place_t;

// A place for the first output of a new op.
tr_place_t tr_place_new(tryst_context_t *context, int32_t task, tr_dtype_t dtype);

// Does not wait. It does no harm if the tensor was never made.
void tr_place_drop(tryst_context_t *context, tr_place_t place);

// Runs the op or function of `node` on a task, which keeps the outputs under `op_id`. The response lives in `arena`.
tr_status_t tr_places_run(tryst_context_t *context, int32_t task, int64_t op_id, const tr_node_t *node,
                          const tr_place_t *inputs, size_t input_count, int64_t deadline, tr_arena_t *arena,
                          Tensorflow__Eager__QueueResponse **out_response);

tr_status_t tr_place_write(tryst_context_t *context, tr_place_t place, const tr_tensor_t *value, int64_t deadline);
tr_status_t tr_place_read(tryst_context_t *context, tr_place_t place, int64_t deadline, tr_tensor_t *out_value);
tr_status_t tr_place_copy(tryst_context_t *context, tr_place_t from, tr_place_t to, int64_t deadline);

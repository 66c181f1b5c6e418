// Small ways of making and filling outputs.
#pragma once

#include "kernels/common/arguments.h"

// A `create` whose state is a tr_dtype_t: that of the last output.
static inline tr_status_t tr_create_with_output_dtype(const tr_setup_t *setup, void *state) {
  *(tr_dtype_t *)state = tr_type_dtype(setup->node->output_types[setup->node->output_count - 1]);
  return TR_OK;
}

// Sets an element of an int32 or int64 tensor.
static inline void tr_tensor_set_index(tr_tensor_t *tensor, int64_t index, int64_t value) {
  if (tensor->dtype == TR_INT32) {
    ((int32_t *)tr_tensor_data(tensor))[index] = (int32_t)value;
  } else {
    ((int64_t *)tr_tensor_data(tensor))[index] = value;
  }
}

// Moves the first input to the first output.
static inline tr_status_t tr_forward_input(tr_call_t *call) {
  tr_tensor_move(&call->inputs[0], &call->outputs[0]);
  return TR_OK;
}

// As tr_forward_input, and copies the elements if others can see them.
static inline tr_status_t tr_forward_writable(tr_call_t *call) {
  tr_tensor_move(&call->inputs[0], &call->outputs[0]);
  return tr_tensor_make_writable(tr_call_memory(call), &call->outputs[0]);
}

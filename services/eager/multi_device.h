// Runs a function that spans tasks. The Tryst tasks run one step of this task's master. Each stock task runs a
// component function under the same step id. The first failure ends all parts, and is the one that the client gets.
#pragma once

#include "services/eager/call.h"

// The caller owns this, and keeps it and all that it points to alive until `done` starts.
typedef struct tr_multi_device_call {
  const tr_eager_call_t *call;
  tr_eager_function_t *function;
  tr_tensor_t *results;  // For a result that stays on another task, this gets a vector of the result's dimensions.
  void (*done)(struct tr_multi_device_call *multi_device, tr_status_t status);  // Consumes `status`.
} tr_multi_device_call_t;

// Never blocks. Calls `done` exactly once, on any thread, perhaps before it returns.
void tr_multi_device_call_start(tr_multi_device_call_t *multi_device);

// Runs one Operation message: an op, a function, or a component of a function that a stock task or client has split.
// The outputs are kept as handles or returned, and the response describes them.
#pragma once

#include "services/eager/instantiate.h"
#include "services/eager/multi_device.h"

// The caller owns this, and keeps it and all that it points to alive until `done` starts.
typedef struct tr_eager_operation {
  tr_eager_call_t call;  // The caller sets the fields that tr_eager_call_resolve needs.
  const Tensorflow__Eager__RunComponentFunctionRequest *component;  // The request that has the operation, or NULL.
  Tensorflow__Eager__QueueResponse *response;
  void (*done)(struct tr_eager_operation *operation, tr_status_t status);  // Consumes `status`.
  bool has_no_outputs;  // For `done` to read: the function began to run, and has no output that could carry an error.

  // Private:
  tr_eager_function_t *function;  // NULL for a transfer.
  int32_t result_count;
  tr_tensor_t *results;
  union {
    tr_work_t loading;
    tr_instantiation_t instantiation;
    tr_partition_call_t local;
    tr_multi_device_call_t multi_device;
    tr_recv_t recv;
  };
} tr_eager_operation_t;

// Never blocks. Calls `done` exactly once, on any thread, perhaps before it returns.
void tr_eager_operation_start(tr_eager_operation_t *operation);

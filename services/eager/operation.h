// Runs one operation of the queue: an op, a function, or a component of a function that another task has split.
#pragma once

#include "services/eager/context.h"
#include "worker/direct_run.h"

// What a compilation needs to know of an input, or of one member of a packed input. It has no padding.
typedef struct {
  int32_t arg;
  int32_t task;  // Where its handle is kept; or if it is here, where the resource is that it names.
  uint16_t dtype;
  uint16_t is_here;  // This task has its value.
} tr_operand_t;

// The caller owns this, and keeps it and all that it points to alive until `done` starts.
typedef struct tr_eager_call {
  tr_eager_context_t *context;
  tr_arena_t *arena;
  tr_cancel_t *cancel;
  Tensorflow__Eager__Operation *operation;
  const Tensorflow__Eager__RunComponentFunctionRequest *component;  // Optional: the request that has the operation.
  Tensorflow__Eager__QueueResponse *response;
  void (*done)(struct tr_eager_call *call, tr_status_t status);  // Consumes `status`.
  bool has_no_outputs;  // For `done`: it got as far as to run, and had no output that could carry a failure.

  // The rest is for the files that run it.
  tr_view_t *view;
  Tensorflow__NameAttrList callee;
  uint64_t serial;  // Of the function's definition. Zero for an op.
  tr_str_t key;     // All that its routine depends on.
  struct tr_routine *routine;
  int32_t operand_count;
  tr_operand_t *operands;
  tr_tensor_t *values;   // By operand. For one that is not here, its tr_handle_id_t as a vector.
  tr_tensor_t *results;  // For one that is kept on another task, its dimensions.
  union {
    tr_partition_call_t run;
    tr_recv_t recv;
  };
} tr_eager_call_t;

// Never blocks. Calls `done` exactly once, on any thread, perhaps before it returns.
void tr_eager_call_start(tr_eager_call_t *call);

// These go on with a call once it has its routine, and once that has run. They consume `status`.
void tr_eager_call_run(tr_eager_call_t *call, tr_status_t status);
void tr_eager_call_end(tr_eager_call_t *call, tr_status_t status);

// Fills in the operands and their values, under the guard of the call's arena.
tr_status_t tr_eager_call_read_inputs(tr_eager_call_t *call);

static inline bool tr_eager_call_is_component(const tr_eager_call_t *call) {
  return call->component || call->operation->is_component_function;
}

static inline bool tr_eager_call_returns_values(const tr_eager_call_t *call) {
  return call->operation->id == TR_NO_OP_ID;
}

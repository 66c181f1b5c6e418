// Resolves an Operation message against its context: finds the op or function that it calls, and its inputs.
#pragma once

#include "rpc/grpc/async_client.h"
#include "services/eager/context.h"
#include "services/eager/paths.h"

// An operand is one tensor that a call takes. An input is one operand, unless it is a packed handle, which has an
// operand for each member. This struct has what a compilation needs to know. It is part of a key, so it has no padding.
typedef struct {
  int32_t arg;   // The position of the input.
  int32_t task;  // The task that keeps the tensor. For a resource handle that is here, the task that has the resource.
  uint16_t dtype;
  uint16_t is_here;  // This task has the tensor.
} tr_operand_t;

typedef struct {
  // The caller sets these fields, and keeps what they point to alive:
  tr_eager_context_t *context;
  tr_arena_t *arena;
  tr_cancel_t *cancel;
  Tensorflow__Eager__Operation *operation;
  bool is_component;  // The callee is this task's part of a function that a stock task or client has split.

  // tr_eager_call_resolve sets these fields:
  tr_context_view_t *view;
  Tensorflow__NameAttrList callee;
  uint64_t serial;   // The serial number of the callee's definition, or zero if the callee is an op.
  bool is_transfer;  // The callee is _Send or _Recv. Each of those has a name of its own, so it is not cached.
  tr_str_t key;      // Encodes everything that the instantiated function depends on. Empty for a transfer.
  int32_t operand_count;
  tr_operand_t *operands;
  tr_tensor_t *values;  // One for each operand. For an operand on another task, it is the tr_handle_id_t as a vector.
} tr_eager_call_t;

// Never blocks. Call tr_eager_call_deinit whatever the result.
tr_status_t tr_eager_call_resolve(tr_eager_call_t *call);

void tr_eager_call_deinit(tr_eager_call_t *call);

// Returns whether the outputs go into the response, instead of being kept as handles.
static inline bool tr_eager_call_returns_values(const tr_eager_call_t *call) {
  return call->operation->id == TR_NO_OP_ID;
}

static inline bool tr_eager_call_is_op(const tr_eager_call_t *call, const char *op_name) {
  return !call->serial && strcmp(call->callee.name, op_name) == 0;
}

// Addresses an RPC to a task of the call's view. The RPC is cancelled with the call.
tr_unary_t tr_eager_call_rpc(const tr_eager_call_t *call, int32_t task, const char *method,
                             void (*done)(tr_unary_t *rpc, tr_status_t status, tr_reader_t response));

// Returns the client that makes the RPCs to other tasks.
tr_async_client_t *tr_eager_call_rpc_client(const tr_eager_call_t *call);

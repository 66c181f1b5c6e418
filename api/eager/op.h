// One call of the program that makes handles from handles: it executes an op or a function, creates a tensor, or copies
// one. A synchronous context runs it at once, and an asynchronous one queues it. It belongs to one thread at a time.
#pragma once

#include "api/eager/handle.h"
#include "base/work.h"

typedef struct tr_eager_op {
  tryst_context_t *context;
  tr_eager_client_t *client;
  tr_context_options_t options;  // With the policies of the thread that made the call.
  int32_t task;                  // The task that the call asks for.
  int64_t deadline;
  tr_arena_t arena;
  tryst_handle_t **inputs;
  size_t input_count;
  tryst_handle_t **outputs;
  size_t output_count;

  // Makes the outputs' tensors, and may block. When it is called, the inputs are ready and none has failed.
  tr_status_t (*run)(struct tr_eager_op *op);
  tr_node_t node;     // The op or function to execute, if any.
  tr_tensor_t value;  // The value of the tensor to create, if any.

  // Private to the op queue:
  tr_work_t work;
  struct tr_op_queue *queue;
} tr_eager_op_t;

// Sets `*op` to NULL. Accepts a NULL op.
void tr_eager_op_destroy(tr_eager_op_t **op);
#define TR_AUTO_EAGER_OP TR_CLEANUP(tr_eager_op_destroy) tr_eager_op_t

// Retains the inputs, which must be handles of the op's context.
tr_status_t tr_eager_op_set_inputs(tr_eager_op_t *op, tryst_handle_t *const *inputs, size_t count);

// Creates the handles of the outputs, which have no tensors yet.
tr_status_t tr_eager_op_add_outputs(tr_eager_op_t *op, const tr_type_t *dtypes, size_t count);

// Gives the caller a new reference to each output.
void tr_eager_op_share_outputs(const tr_eager_op_t *op, tryst_handle_t **out_handles);

// Calls `run`, unless the context is being destroyed or an input has failed, in which case it returns that error.
tr_status_t tr_eager_op_run(tr_eager_op_t *op);

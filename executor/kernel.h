// What a kernel is, and all that it may ask of the runtime.
//
// Before a kernel is created, its node has been checked against the op's signature: the number and the dtypes of
// its inputs, and the kinds of its attrs. Shapes and values are the kernel's to check. The runtime adds the names of
// the node and the task to every error.
#pragma once

#include "base/cancel.h"
#include "base/shard.h"
#include "device/device.h"
#include "device/resources.h"
#include "graph/node.h"

typedef struct tr_kernel_def tr_kernel_def_t;

// What the kernels of one step on one task share.
typedef struct tr_context {
  uint64_t step_id;
  tr_device_t *device;
  const char *device_name;
  tr_resources_t *resources;  // They outlive the step.
  tr_cancel_t *cancel;        // Fires when the step fails, is cancelled or passes its deadline.
  int max_shard_threads;
  const struct tr_services *services;  // See executor/services.h. NULL outside a task's steps.

  // Zeros, except in the body of a function that is called at run time.
  int call_depth;
  struct tr_context *step;                     // Whose step resources it shares, if they are not its own.
  struct tr_function_run *outermost_run;       // Private to executor/call.c.
  const struct tr_random_scope *random_scope;  // Within a dataset's function; see kernels/random/scope.h.

  // For the functions below.
  _Atomic(tr_resources_t *) step_resources;
  atomic_int holds;
  void (*fail)(struct tr_context *context, tr_status_t status);
  void (*finish)(struct tr_context *context);
} tr_context_t;

// One run of a kernel.
typedef struct tr_call {
  // The kernel may move from an input; the runtime releases what is left. An input that the signature marks `ref`
  // is a reference (device/variable.h). Every other one is a value.
  tr_tensor_t *inputs;
  // They start empty, and the kernel sets every one. The runtime releases them if the kernel fails.
  tr_tensor_t *outputs;
  int32_t input_count;
  int32_t output_count;
  void *state;  // From `create`. Runs may overlap, so whatever they change in it needs a lock.
  const tr_kernel_def_t *def;
  tr_context_t *context;

  // Only for `start`:
  void *scratch;                                           // `scratch_size` undefined bytes, valid until `done`.
  void (*done)(struct tr_call *call, tr_status_t status);  // Consumes `status`. Call it with no lock held.
} tr_call_t;

// What `create` is given. The node does not outlive the call; copy what is needed.
typedef struct {
  const tr_node_t *node;
  const tr_kernel_def_t *def;
  tr_device_t *device;
  tr_resources_t *resources;
  bool (*is_constant_input)(const void *closure, int index);  // Use tr_setup_is_constant.
  const void *closure;
  struct tr_functions *functions;  // See executor/function.h.
} tr_setup_t;

enum {
  // Its time does not grow with its inputs, as for Reshape.
  TR_KERNEL_TRIVIAL = 1,
  // It waits on files, so it runs on the blocking streams.
  TR_KERNEL_BLOCKING = 2,
  // It has no inputs, and its outputs never change. It runs once, when its plan is compiled.
  TR_KERNEL_CONSTANT = 4,
  // Its reference inputs need not be initialized. For other kernels that is FAILED_PRECONDITION.
  TR_KERNEL_ALLOWS_UNINITIALIZED = 8,
};

// One row of a family's table, which ends with a zeroed row.
//
// A session keeps one kernel for each stateful node, across all its steps. Other kernels belong to their plan.
struct tr_kernel_def {
  const char *signature;  // See graph/op.h.
  const void *data;       // For kernels that share their functions.
  unsigned flags;

  size_t state_size;
  tr_status_t (*create)(const tr_setup_t *setup, void *state);  // Optional. The state starts zeroed.
  void (*destroy)(void *state);                                 // Optional. Also called when `create` fails.

  // Exactly one of these two. Neither may wait for another node. `start` calls `done` once, on any thread, perhaps
  // before it returns; if it leaves the call waiting, it watches the context's `cancel`.
  tr_status_t (*compute)(tr_call_t *call);
  void (*start)(tr_call_t *call);
  size_t scratch_size;

  // Optional: the work of this call, in units of about one elementwise operation on one element. The default is the
  // number of input elements. A kernel that can do much more than that, such as MatMul or Fill, must say so, or it
  // will be taken for cheap and hold up the network thread. The inputs have not been checked yet.
  double (*work)(const tr_call_t *call);

  // Optional: whether this node is an exception to TR_KERNEL_CONSTANT.
  bool (*varies)(const tr_node_t *node);
};

// Whether an input has the same value in every run of this kernel, so that work on it may be cached.
static inline bool tr_setup_is_constant(const tr_setup_t *setup, int index) {
  return setup->is_constant_input && setup->is_constant_input(setup->closure, index);
}

static inline tr_memory_t *tr_call_memory(const tr_call_t *call) { return call->context->device->memory; }

// Allocates an output. Its plain elements are undefined.
static inline tr_status_t tr_call_output(tr_call_t *call, int index, tr_dtype_t dtype, tr_shape_t shape) {
  return tr_tensor_create(tr_call_memory(call), dtype, shape, &call->outputs[index]);
}

// Makes an output with the dtype and shape of an input without allocating, if it can: a small one inline, or one
// over the input's own buffer if nobody else holds that. The input stays readable, but may then alias the output.
TR_ALWAYS_INLINE bool tr_call_reuse_input(tr_call_t *call, int input_index, int output_index) {
  tr_tensor_t *input = &call->inputs[input_index];
  bool is_inline = !(input->flags & ~TR_TENSOR_CONSTANT);
  if (!is_inline && !(input->flags == TR_TENSOR_BUFFERED && tr_is_sole_owner(input->owner))) return false;
  call->outputs[output_index] = *input;
  if (is_inline) {
    call->outputs[output_index].flags = 0;
  } else {
    input->flags |= TR_TENSOR_LENT;
  }
  return true;
}

// As tr_call_reuse_input, and allocates where that cannot.
TR_ALWAYS_INLINE tr_status_t tr_call_output_like(tr_call_t *call, int input_index, int output_index) {
  if (tr_call_reuse_input(call, input_index, output_index)) return TR_OK;
  const tr_tensor_t *input = &call->inputs[input_index];
  return tr_call_output(call, output_index, input->dtype, tr_tensor_shape(input));
}

// As tr_streams_shard, within the step's limit on threads.
static inline void tr_call_shard(const tr_call_t *call, int64_t count, double item_nanos, tr_shard_fn *body,
                                 void *context) {
  tr_streams_shard(call->context->device->streams, call->context->max_shard_threads, count, item_nanos, body, context);
}

// Resources that are dropped when the step ends.
tr_status_t tr_context_step_resources(tr_context_t *context, tr_resources_t **out_resources);

// Lets a kernel go on working after it has returned: the step does not end until each hold is released.
// Releasing consumes `status`, and a failure fails the step.
void tr_context_hold(tr_context_t *context);
void tr_context_release(tr_context_t *context, tr_status_t status);

// Adds a family's table to a registry.
tr_status_t tr_ops_add_kernels(tr_ops_t *ops, const tr_kernel_def_t *table);

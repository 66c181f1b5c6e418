// How a kernel calls a function of its session's library. Thread-safe.
#pragma once

#include "executor/kernel.h"

enum { TR_MAX_CALL_DEPTH = 10000 };

typedef struct tr_function tr_function_t;

// A session's functions on one task. Counted.
typedef struct tr_functions {
  tr_object_t object;
  tr_status_t (*find)(struct tr_functions *functions, const Tensorflow__NameAttrList *name,
                      tr_function_t **out_function);

  // Appends a GraphDef that holds only the functions that `node` can reach. It may wait for a compilation.
  tr_status_t (*export_library)(struct tr_functions *functions, const Tensorflow__NodeDef *node, tr_buf_t *out_graph);

  // Makes a function of a GraphDef with _Retval nodes. It gets an owner of its own, which the caller releases.
  tr_status_t (*import_graph)(struct tr_functions *functions, tr_str_t graph, tr_function_t **out_function);
  tr_cancel_t session_end;  // Datasets may keep the functions for longer.
} tr_functions_t;

// The caller keeps this, the arguments, the function and the context alive until `done` starts.
typedef struct tr_function_call {
  tr_function_t *function;
  tr_context_t *context;  // The call fails when its `cancel` fires.
  const tr_tensor_t *args;
  int32_t arg_count;
  bool is_own_step;     // Whether the body has step resources of its own, and not those of the context.
  bool has_spare_args;  // Whether it may be given more arguments than it takes.
  const struct tr_random_scope *random_scope;  // Optional: replaces that of the context.

  // Consumes `status`, and may move from the results. There are none after a failure.
  void (*done)(struct tr_function_call *call, tr_status_t status, tr_tensor_t *results, int32_t result_count);
} tr_function_call_t;

// What a function's definition shows. Each is false where it is in doubt.
typedef struct {
  bool is_pure;      // It has no state and no side effects.
  bool is_identity;  // It returns its arguments, and is pure.
} tr_function_traits_t;

// A function with values for its attrs. It lives as long as its owner, which outlives the kernels that it was given
// to. A kernel must not retain the owner, but a value that it makes must, if that keeps the function.
struct tr_function {
  tr_functions_t *owner;
  const char *name;
  void (*start)(tr_function_call_t *call);
  tr_function_traits_t traits;
};

// For `create`: the function that an attr names. It is checked and compiled at its first call.
static inline tr_status_t tr_setup_function(const tr_setup_t *setup, const char *attr, tr_function_t **out_function) {
  if (!setup->functions) return tr_error(TR_UNIMPLEMENTED, "functions cannot be called here");
  return setup->functions->find(setup->functions, tr_node_attr(setup->node, attr)->func, out_function);
}

// Never blocks. Calls `done` exactly once, on any thread, with no lock held; before returning only with a failure.
static inline void tr_function_start(tr_function_call_t *call) { call->function->start(call); }

// Lets a kernel call a function from its session's library. Thread-safe.
#pragma once

#include "executor/kernel.h"

enum { TR_MAX_CALL_DEPTH = 10000 };

typedef struct tr_function tr_function_t;

// The functions of one session on one task. Reference-counted.
typedef struct tr_functions {
  tr_object_t object;
  // Gives the function that has this name and these values for its attrs.
  tr_status_t (*find)(struct tr_functions *functions, const Tensorflow__NameAttrList *name,
                      tr_function_t **out_function);

  // Appends an encoded GraphDef that holds only the functions that `node` can call, directly or indirectly. It may
  // block while a function is being compiled.
  tr_status_t (*export_library)(struct tr_functions *functions, const Tensorflow__NodeDef *node, tr_buf_t *out_graph);

  // Makes a function from an encoded GraphDef whose results are _Retval nodes. The function gets a new `owner`, which
  // the caller must release.
  tr_status_t (*import_graph)(struct tr_functions *functions, tr_str_t graph, tr_function_t **out_function);
  // Fires when the session ends. Datasets may keep the functions alive for longer than that.
  tr_cancel_t session_end;
} tr_functions_t;

// One call of a function. The caller keeps this struct, the arguments, the function and the context alive until `done`
// starts.
typedef struct tr_function_call {
  tr_function_t *function;
  tr_context_t *context;  // The call fails when its `cancel` fires.
  const tr_tensor_t *args;
  int32_t arg_count;
  bool is_own_step;     // Whether the body gets its own step resources, instead of sharing the context's.
  bool has_spare_args;  // Whether `args` may hold more arguments than the function takes.
  const struct tr_random_scope *random_scope;  // Optional. Replaces the context's random scope.

  // Consumes `status`, and may move from the results. After a failure there are no results.
  void (*done)(struct tr_function_call *call, tr_status_t status, tr_tensor_t *results, int32_t result_count);
} tr_function_call_t;

// What can be told about a function from its definition. A trait is false whenever it is in doubt.
typedef struct {
  bool is_pure;      // The function has no state and no side effects.
  bool is_identity;  // The function is pure, and returns its arguments.
} tr_function_traits_t;

// A function together with values for its attrs. It lives as long as its `owner`, and the owner outlives every kernel
// that was given the function. A kernel must not retain the owner. A value that a kernel makes, such as a dataset, must
// retain the owner if it keeps the function.
struct tr_function {
  tr_functions_t *owner;
  const char *name;
  void (*start)(tr_function_call_t *call);
  tr_function_traits_t traits;
};

// Gives the function that the node's attr `attr` names. Call this from a kernel's `create`. The function is not checked
// or compiled until its first call.
static inline tr_status_t tr_setup_function(const tr_setup_t *setup, const char *attr, tr_function_t **out_function) {
  if (!setup->functions) return tr_error(TR_UNIMPLEMENTED, "functions cannot be called here");
  return setup->functions->find(setup->functions, tr_node_attr(setup->node, attr)->func, out_function);
}

// Starts a call, and never blocks. `done` is called exactly once, on any thread, with no lock held. Only a call that
// fails can call `done` before this returns.
static inline void tr_function_start(tr_function_call_t *call) { call->function->start(call); }

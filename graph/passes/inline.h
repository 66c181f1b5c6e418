// Copies a function's body into a graph.
#pragma once

#include "graph/graph.h"

// What runs whenever a function is called, besides its control outputs and what the caller's consumers need.
typedef enum {
  TR_RUNS_ARGUMENTS,  // The body starts after all of them.
  TR_RUNS_RESULTS,    // The arguments, and all results.
  TR_RUNS_STATEFUL,   // The arguments, and every stateful node.
  TR_RUNS_NO_MORE,    // Even an argument is computed only if the body needs it.
} tr_must_run_t;

typedef struct {
  const tr_node_t *caller;  // Gives the new nodes their names and their default task.
  const Tensorflow__NameAttrList *function;
  const tr_endpoint_t *args;
  int32_t arg_count;
  tr_ints_t controls;  // The body starts after these, and is dead if one of them is.
  tr_must_run_t must_run;
} tr_invocation_t;

typedef struct {
  const tr_op_t *function;
  tr_endpoint_t *results;  // They are ready only after the side effects.
  int32_t result_count;
  int32_t done;  // A node that runs after the side effects.
} tr_inlined_t;

// NOT_FOUND if the library lacks the function.
tr_status_t tr_graph_find_function(const tr_graph_t *graph, const Tensorflow__NameAttrList *function,
                                   const tr_op_t **out_function);

tr_status_t tr_graph_inline(tr_graph_t *graph, const tr_invocation_t *invocation, tr_inlined_t *out_inlined);

// For a function that is one task's part of a larger one. Its loops keep the names by which the other tasks know them.
tr_status_t tr_graph_inline_component(tr_graph_t *graph, const tr_invocation_t *invocation, tr_inlined_t *out_inlined);

// For a loop body with `count` arguments and results: which results are plainly the argument in the same position,
// and wait for nothing else.
const bool *tr_function_find_invariants(tr_arena_t *arena, const tr_op_t *function, int32_t count);

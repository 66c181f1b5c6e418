// Inlines a function: copies its body into a graph.
#pragma once

#include "graph/graph.h"

// What must run when a function is called. In every case, the function's control outputs run, and so does whatever the
// consumers of the call need.
typedef enum {
  TR_RUNS_ARGUMENTS,  // All arguments are computed, and the body starts after them.
  TR_RUNS_RESULTS,    // All arguments and all results are computed.
  TR_RUNS_STATEFUL,   // All arguments are computed, and every stateful node runs.
  TR_RUNS_NO_MORE,    // Nothing else runs. Even an argument is computed only if the body needs it.
} tr_must_run_t;

// One call that is to be inlined.
typedef struct {
  const tr_node_t *caller;  // The new nodes are named after this node, and start on its task.
  const Tensorflow__NameAttrList *function;
  const tr_endpoint_t *args;
  int32_t arg_count;
  tr_ints_t controls;  // The body starts after these nodes, and is dead if one of them is dead.
  tr_must_run_t must_run;
} tr_invocation_t;

typedef struct {
  const tr_op_t *function;
  tr_endpoint_t *results;  // The results become ready only after the side effects.
  int32_t result_count;
  int32_t done;  // The id of a node that runs after the side effects.
} tr_inlined_t;

// Looks up a function in the graph's library. Returns NOT_FOUND if it is not there.
tr_status_t tr_graph_find_function(const tr_graph_t *graph, const Tensorflow__NameAttrList *function,
                                   const tr_op_t **out_function);

tr_status_t tr_graph_inline(tr_graph_t *graph, const tr_invocation_t *invocation, tr_inlined_t *out_inlined);

// Does what tr_graph_inline does, for a function that is one task's part of a larger function. Its loops keep their
// frame names, because the other tasks know them by those names.
tr_status_t tr_graph_inline_component(tr_graph_t *graph, const tr_invocation_t *invocation, tr_inlined_t *out_inlined);

// Finds the loop invariants of a loop body that has `count` arguments and results. Entry i of the returned array is
// true if result i is plainly argument i, and waits for nothing else.
const bool *tr_function_find_invariants(tr_arena_t *arena, const tr_op_t *function, int32_t count);

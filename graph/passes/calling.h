// How TensorFlow would run the functions of a call, an If, a Case or a While. Tryst inlines them all, but this decides
// which of their side effects happen, and which of their random ops share a stream.
#pragma once

#include "graph/passes/inline.h"

typedef enum {
  TR_IN_GRAPH,       // In a graph, from which all that no fetch or target needs is pruned.
  TR_IN_EAGER_CALL,  // The same, with all calls inlined.
  TR_IN_KERNEL,      // Within an op's kernel, which runs every stateful node.
} tr_call_scope_kind_t;

// Where a node runs. A zeroed one is the session's graph.
typedef struct {
  tr_call_scope_kind_t kind;
  bool is_past_grappler;  // As in tr_graph_t. Grappler does not look into the kernels of an eager call.
  const char *instance;   // Names the function's own copy of its random streams. NULL if they are the session's.
} tr_call_scope_t;

typedef struct {
  tr_must_run_t must_run;
  bool runs_separately;  // TensorFlow does not inline the functions.
  bool awaits_results;   // A control edge from the node waits for its results, and not only for its side effects.
} tr_call_semantics_t;

// Makes a call by a function's name count as a partitioned call.
void tr_node_mark_as_partitioned_call(tr_graph_t *graph, tr_node_t *call);

// `is_awaited` says that a control edge leaves the node, or that nothing but a fetch reads it.
tr_call_semantics_t tr_call_semantics_choose(tr_graph_t *graph, const tr_node_t *node, tr_call_scope_t scope,
                                             bool is_awaited);

// Returns the scope of a body that has just been inlined, as the nodes from `first` on, and names its random streams.
tr_call_scope_t tr_call_scope_enter(tr_graph_t *graph, const tr_node_t *caller, tr_call_scope_t scope,
                                    tr_call_semantics_t semantics, const tr_op_t *function, int32_t first);

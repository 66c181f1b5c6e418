// Works out how TensorFlow would run the functions of a call, an If, a Case or a While. Tryst inlines them all. But to
// behave as TensorFlow does, it must know which of their side effects happen, and which of their random ops share a
// random stream.
#pragma once

#include "graph/passes/inline.h"

typedef enum {
  TR_IN_GRAPH,       // In a graph that is pruned to what the fetches and targets need.
  TR_IN_EAGER_CALL,  // In the graph of an eager call, which is pruned too, and in which all calls are inlined.
  TR_IN_KERNEL,      // Inside the kernel of an op, which runs every stateful node of its function.
} tr_call_scope_kind_t;

// Where TensorFlow would run a node. A zeroed scope stands for the session's graph.
typedef struct {
  tr_call_scope_kind_t kind;
  // Has the same meaning as in tr_graph_t. It is also set inside the kernels of an eager call, which Grappler does not
  // optimize.
  bool is_past_grappler;
  // Names the function's own copy of its random streams. NULL if it uses the session's.
  const char *instance;
} tr_call_scope_t;

// How TensorFlow would run the functions of one node.
typedef struct {
  tr_must_run_t must_run;
  bool runs_separately;  // TensorFlow would not inline the functions.
  bool awaits_results;   // A control edge from the node waits for its results as well as its side effects.
} tr_call_semantics_t;

// Gives a node whose op is the name of a function the semantics of a PartitionedCall.
void tr_node_mark_as_partitioned_call(tr_graph_t *graph, tr_node_t *call);

// Returns the semantics of a node that calls functions. `is_awaited` says that a control edge leaves the node, or that
// only fetches read it.
tr_call_semantics_t tr_call_semantics_choose(tr_graph_t *graph, const tr_node_t *node, tr_call_scope_t scope,
                                             bool is_awaited);

// Returns the scope of a function body that has just been inlined as the nodes from `first` on. If the body has its own
// random streams, this also sets TR_INSTANCE_ATTR on its random ops and calls.
tr_call_scope_t tr_call_scope_enter(tr_graph_t *graph, const tr_node_t *caller, tr_call_scope_t scope,
                                    tr_call_semantics_t semantics, const tr_op_t *function, int32_t first);

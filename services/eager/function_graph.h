// The graph passes that make a routine of a call. All run under the guard of the graph's arena.
#pragma once

#include "graph/passes/tf_compat.h"
#include "services/eager/function_cache.h"

typedef struct {
  const tr_eager_call_t *call;
  tr_graph_t graph;
  tr_node_t **args;     // By operand. NULL for one that is not used.
  tr_node_t **results;  // _Retval nodes.
  int32_t result_count;
} tr_outline_t;

// Fills the empty graph with the callee's body, lowered, pruned and placed.
tr_status_t tr_outline_whole(tr_outline_t *outline);

// Likewise for a component, which is this task's alone.
tr_status_t tr_outline_component(tr_outline_t *outline);

// How both begin: with the call as node 0, between its arguments and its results.
tr_status_t tr_outline_begin(tr_outline_t *outline);

// How both end. A client finds the line that made a node by the name that the node has in its function.
void tr_outline_restore_names(tr_outline_t *outline);

typedef struct {
  tr_partitions_t partitions;  // For Tryst tasks. This one has one.
  tr_signature_t signature;
  tr_result_t *results;
  TR_VECTOR(tr_component_t) components;                // For stock tasks.
  Tensorflow__Eager__RegisterFunctionOp *definitions;  // By component.
} tr_split_t;

// Cuts the graph of a whole call into its tasks' parts. `identities` go by task.
tr_status_t tr_outline_split(tr_outline_t *outline, const tr_identity_t *identities, tr_split_t *out_split);

// Writes a stock task's nodes of a graph that has been partitioned as a function, and notes what that takes and gives.
Tensorflow__FunctionDef *tr_component_export(tr_graph_t *graph, const char *device, tr_component_t *component);

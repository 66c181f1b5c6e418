// Builds the graph of an instantiated function. Every function here needs the graph's arena to be guarded.
#pragma once

#include "graph/graph.h"
#include "services/eager/call.h"

// The caller sets `call`, and the arena, ops and library of an empty `graph`.
typedef struct {
  const tr_eager_call_t *call;
  tr_graph_t graph;
  tr_node_t **args;     // The _Arg node of each operand, or NULL if the operand is not used.
  tr_node_t **results;  // The _Retval nodes.
  int32_t result_count;
} tr_function_graph_t;

// Fills the graph with the callee's body, lowered, pruned and placed on the tasks.
tr_status_t tr_function_graph_build(tr_function_graph_t *body);

// The first stage of building. Adds the call as node 0, with the nodes of its arguments and its results.
tr_status_t tr_function_graph_add_call(tr_function_graph_t *body);

// The last stage of building. Removes the prefix that inlining has added to the nodes' names, because a client finds
// the source line that made a node by the name that the node has in its function.
void tr_function_graph_restore_names(tr_function_graph_t *body);

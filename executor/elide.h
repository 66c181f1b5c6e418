// Finds the nodes of a graph that a plan need not run.
#pragma once

#include "graph/graph.h"

// Whether the node's outputs are known when the plan is compiled.
bool tr_node_is_constant(const tr_node_t *node);

// Whether the node's control edge from `control` is redundant. That is so if one of the node's first data inputs
// arrives exactly when `control` has run, and is dead exactly when `control` is.
bool tr_control_is_implied(const tr_graph_t *graph, const tr_node_t *node, int32_t control);

// Returns for each node whether it must run. The nodes that need not are constants, a loop's Merges, and pivots whose
// control edges are all implied. A pivot is an Identity of a Switch's output.
const bool *tr_choose_nodes_to_run(const tr_graph_t *graph);

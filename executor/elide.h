// Which nodes of a graph a plan can do without.
#pragma once

#include "graph/graph.h"

// Whether its outputs are known when the plan is compiled.
bool tr_node_is_constant(const tr_node_t *node);

// Whether one of the node's first inputs arrives just when `control` has run, and is dead just when that is.
bool tr_control_is_implied(const tr_graph_t *graph, const tr_node_t *node, int32_t control);

// By node. One that need not run is a constant, a pivot whose control edges are all implied, or a loop's Merge.
const bool *tr_choose_nodes_to_run(const tr_graph_t *graph);

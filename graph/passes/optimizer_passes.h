// The passes that tr_graph_optimize runs. Each needs a pruned graph. It leaves the nodes that it has made unnecessary
// in the graph, so prune again afterwards.
#pragma once

#include "graph/passes/optimize.h"

// Turns each pure node whose outputs nobody reads, and that only control edges wait for, into a NoOp. Gradients contain
// many such nodes. The graph stays in topological order.
void tr_graph_skip_unread(tr_graph_t *graph);

// Folds constants, merges duplicate nodes, and bypasses Identity and NoOp nodes, as far as `optimizer` allows.
void tr_graph_simplify(tr_graph_t *graph, const tr_optimizer_options_t *optimizer);

// If all inputs of the node are constants, tries to turn the node into a constant too. Returns whether it did.
bool tr_node_fold(tr_graph_t *graph, const tr_optimizer_options_t *optimizer, tr_node_t *node);

// Fuses matrix products and convolutions with the bias, batch norm and activation that follow them.
void tr_graph_fuse_products(tr_graph_t *graph, const tr_optimizer_options_t *optimizer);

// Fuses connected elementwise nodes into one node.
void tr_graph_fuse_elementwise(tr_graph_t *graph);

// Expands SymbolicGradient nodes.
#pragma once

#include "graph/passes/inline.h"

// Adds nodes that compute the outputs of a SymbolicGradient node. They may include calls and further SymbolicGradient
// nodes. Returns UNIMPLEMENTED if the gradient passes through an op that graph/passes/derivatives.c does not list.
tr_status_t tr_graph_differentiate(tr_graph_t *graph, const tr_node_t *node, tr_inlined_t *out_inlined);

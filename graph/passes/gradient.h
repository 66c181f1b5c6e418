#pragma once

#include "graph/passes/inline.h"

// Adds the nodes that compute what a SymbolicGradient node does. Calls and further SymbolicGradient nodes may be
// among them. UNIMPLEMENTED if the gradient passes through an op that graph/passes/derivatives.c does not have.
tr_status_t tr_graph_differentiate(tr_graph_t *graph, const tr_node_t *node, tr_inlined_t *out_inlined);

// Finds the nodes of a partition that must run.
#pragma once

#include "graph/graph.h"

// Sets the roots of a graph that is one task's partition of a larger graph. A node is a root if it has the attr
// `_is_root`, or if no other node waits for it, as is true of a send or of a part of a control loop.
void tr_graph_find_roots(tr_graph_t *graph);

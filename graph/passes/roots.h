#pragma once

#include "graph/graph.h"

// For a task's part of a larger graph. Besides those with the attr `_is_root`, every node that nothing waits for is a
// root: a send, or a part of a control loop.
void tr_graph_find_roots(tr_graph_t *graph);

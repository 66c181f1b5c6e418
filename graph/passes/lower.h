// Lowering replaces function calls and functional control flow with nodes that the executor can run.
#pragma once

#include "graph/graph.h"

// Inlines calls and gradients, decomposes composite ops, and turns If, Case and While into Switch, Merge and frames. If
// that adds any nodes, it sets `*out_changed` and prunes the graph. A function that calls itself is inlined once, and
// the inner call becomes a _Call, which is made at run time. New nodes start on their caller's task, and placement may
// then move them.
tr_status_t tr_graph_lower(tr_graph_t *graph, bool *out_changed);

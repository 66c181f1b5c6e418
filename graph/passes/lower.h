#pragma once

#include "graph/graph.h"

// Inlines calls and gradients, takes composite ops apart, turns If, Case and While into Switch, Merge and frames, and
// prunes. A function that calls itself is inlined once, and the inner call becomes a _Call. New nodes get their
// caller's task, which placement may then change.
tr_status_t tr_graph_lower(tr_graph_t *graph, bool *out_changed);

// Tells whether a step can run on feeds that stay in its client's memory.
#pragma once

#include "graph/graph.h"

// Whether a node of the lowered graph may keep a reference to a feed's buffer after the step, as an assignment or an
// enqueue does. It says yes when in doubt.
bool tr_graph_may_keep_feeds(const tr_graph_t *graph);

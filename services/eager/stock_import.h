// Builds the graph of a component function: this task's part of a function that a stock task or client has split.
#pragma once

#include "services/eager/function_graph.h"

// Fills the empty graph with the component's body, lowered and pruned. All of it runs on this task. The graph's arena
// must be guarded.
tr_status_t tr_function_graph_import_component(tr_function_graph_t *body);

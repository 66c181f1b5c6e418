// Composite ops are those that TensorFlow's optimizer and its oneDNN pass put into graphs, such as _FusedBatchNormEx.
// Tryst runs them by decomposing them into ordinary ops again, and its own optimizer then fuses what it can. A
// composite op has a signature, the role TR_ROLE_UNKNOWN, and no kernel.
#pragma once

#include "graph/graph.h"

// Registers the composite ops. The standard kernels must have been registered first.
tr_status_t tr_ops_add_composites(tr_ops_t *ops);

// Decomposes the node if it needs that, and gives the endpoints that replace its outputs. Gives NULL if the node stays
// in the graph, although its op may have changed. It may be called for any node.
tr_status_t tr_graph_decompose(tr_graph_t *graph, tr_node_t *node, const tr_endpoint_t **out_results);

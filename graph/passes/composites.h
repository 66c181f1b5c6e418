// Ops that TensorFlow's optimizer and its oneDNN pass put into graphs, and that Tryst runs by taking them apart again.
// Its own optimizer then fuses what it can. They have signatures, but the role TR_ROLE_UNKNOWN and no kernel.
#pragma once

#include "graph/graph.h"

// After the standard kernels.
tr_status_t tr_ops_add_composites(tr_ops_t *ops);

// Takes any node. Gives what is to stand for its outputs, or NULL if it stays, perhaps with another op.
tr_status_t tr_graph_decompose(tr_graph_t *graph, tr_node_t *node, const tr_endpoint_t **out_results);

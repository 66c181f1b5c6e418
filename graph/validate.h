// Checks nodes against their ops' signatures. A node whose op is unknown passes all but the last check.
#pragma once

#include "graph/graph.h"

// Checks the attrs, and sets the node's types and its number of outputs. `arena` is guarded.
tr_status_t tr_node_infer_types(tr_arena_t *arena, tr_node_t *node, int32_t *out_input_count);

// How many tensors one of the node's arguments stands for. The attrs must have been checked.
int32_t tr_arg_length(const tr_node_t *node, const tr_arg_def_t *arg);

// Checks that the inputs exist, and that their number and types are those that tr_node_infer_types found.
tr_status_t tr_node_check_inputs(const tr_graph_t *graph, const tr_node_t *node, int32_t input_count);

// Fails, with the op's name, for the first node that has no kernel for its op or its dtypes.
tr_status_t tr_graph_check_runnable(const tr_graph_t *graph);

// Consumes `status`, and names the node at both ends of its message.
tr_status_t tr_node_fault(const tr_node_t *node, tr_status_t status);

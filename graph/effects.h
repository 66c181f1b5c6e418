// Side effects in functions: whether a function has any, and how a call waits for all of them.
#pragma once

#include "graph/graph.h"

// Whether the op draws from a random stream that its kernel keeps.
bool tr_op_is_random(const tr_op_t *op);

// Whether TensorFlow would keep a call of the function as one op, because inlining it could lose a side effect.
// Reads of variables do not count, and random ops count only in the functions that it calls.
bool tr_function_has_side_effects(const tr_graph_t *graph, const tr_op_t *function);

// Makes `done` wait for every stateful node with an id in [first, end), in whichever branch or loop it is.
void tr_graph_await_stateful_nodes(tr_graph_t *graph, int32_t first, int32_t end, tr_node_t *done);

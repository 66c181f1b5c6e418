// Analyzes the side effects of functions: whether a function's outputs wait for them, and how to make a call wait for
// all of them.
#pragma once

#include "graph/graph.h"

// Whether the op draws from a random stream that is kept in its kernel.
bool tr_op_is_random(const tr_op_t *op);

// The part of a function that the consumers of a call wait for.
typedef enum { TR_AWAITS_NOTHING, TR_AWAITS_RESULTS, TR_AWAITS_CONTROL_OUTPUTS } tr_awaited_part_t;

// Whether the `awaited` part of the function depends on all of its side effects. Grappler inlines a call only if it
// does.
bool tr_function_effects_are_awaited(const tr_graph_t *graph, const tr_op_t *function, tr_awaited_part_t awaited);

// Makes `done` wait for every stateful node with an id in [first, end), even one that is inside a branch or a loop.
void tr_graph_await_stateful_nodes(tr_graph_t *graph, int32_t first, int32_t end, tr_node_t *done);

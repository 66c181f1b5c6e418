// Side effects in functions: whether a function's outputs wait for them, and how a call can wait for all.
#pragma once

#include "graph/graph.h"

// Whether the op draws from a random stream that its kernel keeps.
bool tr_op_is_random(const tr_op_t *op);

// What a call's consumers wait for.
typedef enum { TR_AWAITS_NOTHING, TR_AWAITS_RESULTS, TR_AWAITS_CONTROL_OUTPUTS } tr_awaited_part_t;

// Whether that part of the function comes after all its side effects. Grappler inlines no other call.
bool tr_function_effects_are_awaited(const tr_graph_t *graph, const tr_op_t *function, tr_awaited_part_t awaited);

// Makes `done` wait for every stateful node with an id in [first, end), in whichever branch or loop it is.
void tr_graph_await_stateful_nodes(tr_graph_t *graph, int32_t first, int32_t end, tr_node_t *done);

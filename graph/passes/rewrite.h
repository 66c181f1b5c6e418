// The passes behind tr_graph_optimize, and what they share. Each needs a pruned graph, and leaves one to be pruned.
#pragma once

#include "graph/passes/optimize.h"

// Turns pure nodes that are only waited for into NoOps. Gradients are full of them. The graph stays in order.
void tr_graph_skip_unread(tr_graph_t *graph);

// Folds constants, merges duplicates and bypasses relays, as far as the optimizer allows.
void tr_graph_simplify(tr_graph_t *graph, const tr_optimizer_options_t *optimizer);

void tr_graph_fuse_products(tr_graph_t *graph, const tr_optimizer_options_t *optimizer);
void tr_graph_fuse_elementwise(tr_graph_t *graph);

// Turns a node whose inputs are all constants into one itself. Returns whether it did.
bool tr_node_fold(tr_graph_t *graph, const tr_optimizer_options_t *optimizer, tr_node_t *node);

// Whether it only computes its outputs from its inputs.
bool tr_node_is_pure(const tr_graph_t *graph, const tr_node_t *node);

// Sorts the controls, and drops those that are repeated or that an input implies.
void tr_node_tidy_controls(tr_node_t *node);

// By node: how many data edges read its first output, or TR_PINNED if it is needed in any other way.
enum { TR_PINNED = -1 };
int32_t *tr_graph_count_readers(const tr_graph_t *graph);

// Helpers that the optimizer's passes share.
#pragma once

#include "graph/graph.h"

// Whether the node only computes its outputs from its inputs: it has no state, calls no function, and handles no
// reference, resource or variant.
bool tr_node_is_pure(const tr_graph_t *graph, const tr_node_t *node);

enum { TR_NO_NODE = -1 };

// Sorts the node's control inputs. Drops those that are TR_NO_NODE, that are repeated, or that a data input implies.
void tr_node_normalize_controls(tr_node_t *node);

enum { TR_PINNED = -1 };

// Returns, for each node, how many data edges read its first output. The count is TR_PINNED if the node is also needed
// in another way: as a root, by a control edge, or for another output.
int32_t *tr_graph_count_readers(const tr_graph_t *graph);

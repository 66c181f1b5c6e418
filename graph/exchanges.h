// What passes know of the nodes that meet others outside their graph's edges: collectives, and transfers through the
// global rendezvous.
#pragma once

#include "graph/graph.h"

// Gives a Send or a Recv with the attr _rendezvous="global" the op of the kernel that serves it, so that passes and
// the executor take it for any stateful node. Its op's name stays. Call it once the node has its attrs.
tr_status_t tr_node_choose_form(const tr_graph_t *graph, tr_node_t *node);

// Whether the node can meet its partners only if it runs on a Tryst task.
bool tr_node_needs_tryst(const tr_node_t *node);

// Notes on each collective node of a placed graph what the two functions below tell of it after partitioning.
void tr_graph_mark_collectives(tr_graph_t *graph);

// On how many tasks the step is known to have this collective. Zero if the node was never marked.
int64_t tr_node_members_in_step(const tr_node_t *node);

// Whether the node is known to need members that run in other steps, and if so of which group.
bool tr_node_find_open_group(const tr_node_t *node, int32_t *out_group_key);

// Whether a marked collective is sure to have all its members in the step.
bool tr_node_has_whole_group(const tr_node_t *node);

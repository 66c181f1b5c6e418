// What passes need to know about nodes that communicate other than through the edges of their graph: collectives, and
// sends and receives that go through the global rendezvous.
#pragma once

#include "graph/graph.h"

// If the node is a Send or a Recv with the attr _rendezvous="global", points its `op` at _GlobalSend or _GlobalRecv.
// Passes and the executor then treat it like any other stateful node. Its `op_name` does not change. Call this for
// every new node, once it has its attrs.
tr_status_t tr_node_resolve_global_transfer(const tr_graph_t *graph, tr_node_t *node);

// Whether the node is a collective or a global transfer. Those work only on Tryst tasks, and not on stock servers.
bool tr_node_needs_tryst(const tr_node_t *node);

// Works out which members of each collective are in a placed graph, and records that in the nodes' attrs. It can then
// be read after partitioning, with tr_node_members_in_step, tr_node_find_open_group and tr_node_has_whole_group.
void tr_graph_mark_collectives(tr_graph_t *graph);

// Returns the number of tasks on which the step is known to run this collective, or zero if the node was never marked.
int64_t tr_node_members_in_step(const tr_node_t *node);

// Whether the node is a collective that is known to need members that run in other steps. If so, gives its group key.
bool tr_node_find_open_group(const tr_node_t *node, int32_t *out_group_key);

// Whether the node is a marked collective whose members are certain to be all in this step.
bool tr_node_has_whole_group(const tr_node_t *node);

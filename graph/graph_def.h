// Converts graphs to and from GraphDef.
#pragma once

#include "graph/graph.h"

// Appends the nodes of `def` to the graph and checks them. Their inputs may be each other, or existing nodes that are
// listed in `names`. The new nodes are not added to `names`, so the caller can still undo the import by shortening the
// list of nodes. To keep them, call tr_graph_index_names.
tr_status_t tr_graph_import(tr_graph_t *graph, const tr_index_t *names, const Tensorflow__GraphDef *def);

// Adds the nodes with ids from `first` on to `names`, which maps a node's name to its id.
void tr_graph_index_names(const tr_graph_t *graph, int32_t first, tr_index_t *names);

// Splits "node:1" into the node's name, which it returns, and the port. The port of a plain "node" is 0.
tr_str_t tr_tensor_name_split(const char *name, int32_t *out_port);

// Passes may give several nodes the same name. This renames all but the first of them.
void tr_graph_make_names_unique(tr_graph_t *graph);

// Returns the node as a NodeDef on `device`. The message borrows from the graph.
Tensorflow__NodeDef *tr_node_export(const tr_graph_t *graph, const tr_node_t *node, const char *device);

// Graphs to and from GraphDef.
#pragma once

#include "graph/graph.h"

// Appends the nodes of `def` and checks them. They may use the nodes in `names`, but are not added to it: that is
// left to tr_graph_index_names, so that a caller can still undo the import by cutting the list of nodes short.
tr_status_t tr_graph_import(tr_graph_t *graph, const tr_index_t *names, const Tensorflow__GraphDef *def);

// Adds the nodes from `first` on to `names`.
void tr_graph_index_names(const tr_graph_t *graph, int32_t first, tr_index_t *names);

// Splits "node" or "node:1".
tr_str_t tr_tensor_name_split(const char *name, int32_t *out_port);

// Renames nodes that passes have given the same name, leaving the first of each as it is.
void tr_graph_make_names_unique(tr_graph_t *graph);

// The message borrows from the graph.
Tensorflow__NodeDef *tr_node_export(const tr_graph_t *graph, const tr_node_t *node, const char *device);

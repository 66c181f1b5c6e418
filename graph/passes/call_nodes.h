// Builds and inspects the nodes that call functions.
#pragma once

#include "graph/graph.h"

typedef struct {
  const tr_type_t *items;
  int32_t count;
} tr_types_t;

// Adds an unconnected node, named after `origin` and placed with it, whose op is the function or the op of that name.
tr_status_t tr_graph_add_call(tr_graph_t *graph, const tr_node_t *origin, const Tensorflow__NameAttrList *function,
                              tr_node_t **out_node, int32_t *out_input_count);

// Names the function that a call runs, or else the node's own op, with its attrs.
Tensorflow__NameAttrList *tr_node_callee(tr_graph_t *graph, const tr_node_t *node);

// Adds a node that takes any inputs and passes them to a function, such as _Call. The caller adds the inputs.
tr_node_t *tr_graph_add_caller(tr_graph_t *graph, const tr_node_t *origin, const char *op_name,
                               const Tensorflow__NameAttrList *function, tr_types_t inputs, tr_types_t outputs);

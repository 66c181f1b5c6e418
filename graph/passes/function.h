// Functions that are called at run time: their graphs, and the part of a library that a task needs for them.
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

// Fills an empty graph with a call of the function or op between _Arg and _Retval nodes. The call is node 0, and the
// arguments follow it.
tr_status_t tr_graph_add_whole_call(tr_graph_t *graph, const Tensorflow__NameAttrList *function, int32_t *out_arg_count,
                                    int32_t *out_result_count);

// As tr_graph_add_whole_call, and makes the graph lowered, pruned and runnable.
tr_status_t tr_graph_instantiate(tr_graph_t *graph, const Tensorflow__NameAttrList *function, int32_t *out_arg_count,
                                 int32_t *out_result_count);

// As tr_graph_instantiate, for a body that is given as a graph with _Retval nodes and no arguments.
tr_status_t tr_graph_import_body(tr_graph_t *graph, const Tensorflow__GraphDef *def, int32_t *out_result_count);

// The name of the library's gradient function for `name`, or NULL.
const char *tr_library_find_gradient(const tr_library_t *library, const char *name);

// Gives `def` all that its nodes can reach of the graph's library. It borrows the definitions.
void tr_graph_attach_library(const tr_graph_t *graph, Tensorflow__GraphDef *def);

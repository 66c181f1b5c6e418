// Functions that are called at run time: their graphs, and the part of a library that a task needs for them.
#pragma once

#include "graph/passes/call_nodes.h"

// Fills an empty graph with a call of the function or op between _Arg and _Retval nodes. The call is node 0, and the
// arguments follow it.
tr_status_t tr_graph_add_whole_call(tr_graph_t *graph, const Tensorflow__NameAttrList *function, int32_t *out_arg_count,
                                    int32_t *out_result_count);

// As tr_graph_add_whole_call, and makes the graph lowered, pruned and runnable.
tr_status_t tr_graph_instantiate(tr_graph_t *graph, const Tensorflow__NameAttrList *function, int32_t *out_arg_count,
                                 int32_t *out_result_count);

// As tr_graph_instantiate, for a body that is given as a graph with _Retval nodes and no arguments.
tr_status_t tr_graph_import_body(tr_graph_t *graph, const Tensorflow__GraphDef *def, int32_t *out_result_count);

// Gives `def` all that its nodes can reach of the graph's library. It borrows the definitions.
void tr_graph_attach_library(const tr_graph_t *graph, Tensorflow__GraphDef *def);

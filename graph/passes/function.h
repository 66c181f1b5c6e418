// Builds the graphs of functions that are called at run time, and finds the part of a library that a task needs.
#pragma once

#include "graph/passes/call_nodes.h"

// Fills an empty graph with one call of a function or an op, with _Arg nodes as its inputs and _Retval nodes for its
// outputs. The call is node 0, and the _Arg nodes follow it.
tr_status_t tr_graph_add_whole_call(tr_graph_t *graph, const Tensorflow__NameAttrList *function, int32_t *out_arg_count,
                                    int32_t *out_result_count);

// Does what tr_graph_add_whole_call does, then lowers and prunes the graph, and checks that it can be run.
tr_status_t tr_graph_instantiate(tr_graph_t *graph, const Tensorflow__NameAttrList *function, int32_t *out_arg_count,
                                 int32_t *out_result_count);

// Does what tr_graph_instantiate does, for a function without arguments whose body is a GraphDef with _Retval nodes.
tr_status_t tr_graph_import_body(tr_graph_t *graph, const Tensorflow__GraphDef *def, int32_t *out_result_count);

// Sets the library of `def` to the functions from the graph's library that its nodes can call, directly or indirectly,
// and their gradients. `def` borrows the definitions.
void tr_graph_attach_library(const tr_graph_t *graph, Tensorflow__GraphDef *def);

// The library's graph: a model (graph/model/model.h) with its own op registry, and the options that configure both.
#pragma once

#include "api/api.h"
#include "graph/model/model.h"
#include "graph/model/transfer.h"
#include "server/arguments.h"

struct tryst_graph {
  tr_ops_t ops;
  tr_model_t model;
};

extern const tr_flag_t tr_plugin_flags[];
extern const tr_flag_t tr_model_flags[];

// Adds every op that a server knows, and the ops of the plugins that `arguments` name.
tr_status_t tr_ops_add_all(tr_ops_t *ops, const tr_arguments_t *arguments);

// Makes a graph without nodes that knows the ops of tr_ops_add_all.
tr_status_t tr_graph_create(const tr_arguments_t *arguments, tryst_graph_t **out_graph);

// Makes the transfer that restores the checkpoint of a model that has one. Destroy it whatever the result.
tr_status_t tr_graph_create_restore(const tryst_graph_t *graph, tr_transfer_mode_t mode, tr_transfer_t **out_restore);

// Finds the tensor that a user means by `name`: the signature's input of that name, or else the graph's tensor of that
// name. Fails with NOT_FOUND if there is neither. The result borrows from the graph or from `name`.
tr_status_t tr_graph_resolve_input(const tryst_graph_t *graph, const char *name, const char **out_tensor);

// Works like tr_graph_resolve_input, but looks among the signature's outputs.
tr_status_t tr_graph_resolve_output(const tryst_graph_t *graph, const char *name, const char **out_tensor);

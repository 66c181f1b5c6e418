// Turns what TensorFlow saves into a plain graph, the names of a signature, and the nodes that set a session up.
// The graph's arena is guarded, and the message lives in it. `arguments` have the `tr_model_flags`.
#pragma once

#include "api/graph.h"
#include "graph/node.h"
#include "proto/model.pb-c.h"

// NULL unless the node has this attr, and it is of this kind.
static inline const tr_attr_t *tr_def_attr(const Tensorflow__NodeDef *def, const char *name, tr_attr_kind_t kind) {
  return tr_node_optional_attr(&(tr_node_t){.attrs = {def->attr, (int32_t)def->n_attr}}, name, kind);
}

// `folder` and `path` are absolute, or NULL for a message that comes from no file.
tr_status_t tr_graph_set_saved_model(tryst_graph_t *graph, const Tensorflow__SavedModel *model, const char *folder,
                                     const tr_arguments_t *arguments);
tr_status_t tr_graph_set_meta_graph(tryst_graph_t *graph, const Tensorflow__MetaGraphDef *meta, const char *path,
                                    const tr_arguments_t *arguments);

// The part of both that lists the signatures and chooses one. `name` may be NULL, for the default.
tr_status_t tr_graph_set_signatures(tryst_graph_t *graph, const Tensorflow__MetaGraphDef *meta, const char *name);

// The part that makes a saver for a MetaGraph that has none. `variables` are VariableDefs.
tr_status_t tr_graph_add_default_saver(tryst_graph_t *graph, const Tensorflow__CollectionDef__BytesList *variables,
                                       Tensorflow__SaverDef *out_saver);

// The part that makes restoring from the checkpoint `prefix` a setup node. Unless `is_shared`, it reads the values now
// and puts them in the graph.
tr_status_t tr_graph_set_checkpoint(tryst_graph_t *graph, const Tensorflow__SaverDef *saver, const char *prefix,
                                    bool is_shared);

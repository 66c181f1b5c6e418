// Turns a MetaGraph or a SavedModel into a model's graph, signatures, saver and setup nodes. The message must live in
// the model's arena, which must be guarded.
#pragma once

#include "graph/model/model.h"
#include "graph/model/options.h"
#include "proto/model.pb-c.h"

// The model's `folder` is set, unless the message comes from no file.
tr_status_t tr_model_set_saved_model(tr_model_t *model, const Tensorflow__SavedModel *saved_model,
                                     const tr_model_options_t *options);

// The model's `path` is set, unless the message comes from no file.
tr_status_t tr_model_set_meta_graph(tr_model_t *model, const Tensorflow__MetaGraphDef *meta,
                                    const tr_model_options_t *options);

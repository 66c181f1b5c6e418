// Reads a MetaGraph's signatures, which name the tensors that the model takes and gives.
#pragma once

#include "graph/model/model.h"
#include "graph/model/options.h"
#include "proto/model.pb-c.h"

// Lists the signatures in the model, and chooses the one that the options ask for. A placeholder whose input has a
// default value becomes a PlaceholderWithDefault. The model's arena must be guarded.
tr_status_t tr_model_set_signatures(tr_model_t *model, const Tensorflow__MetaGraphDef *meta,
                                    const tr_model_options_t *options);

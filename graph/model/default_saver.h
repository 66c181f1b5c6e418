// A MetaGraph may come without a saver, as TF Hub's modules do. TensorFlow then restores the variables of its
// collection "variables" by their names. This module adds the nodes that do so, and those that save them.
#pragma once

#include "graph/model/model.h"
#include "proto/model.pb-c.h"

// `variables` are encoded VariableDefs. The model's arena must be guarded.
tr_status_t tr_model_add_default_saver(tr_model_t *model, const Tensorflow__CollectionDef__BytesList *variables,
                                       Tensorflow__SaverDef *out_saver);

// Makes the setup node that restores a model's variables. It is a copy of the saver's restore op that needs no feed.
// The saver itself stays as it is, so users can still save and restore where they like.
#pragma once

#include "graph/model/model.h"
#include "graph/model/options.h"
#include "proto/model.pb-c.h"

// Adds a setup node that restores the checkpoint `prefix`. Unless the options say that the files are shared, this reads
// the values now and puts them in the graph, so that the tasks need no file. The model's arena must be guarded.
tr_status_t tr_model_add_restore(tr_model_t *model, const Tensorflow__SaverDef *saver, const char *prefix,
                                 const tr_model_options_t *options);

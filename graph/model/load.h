// Loads what TensorFlow saves: a GraphDef, a MetaGraph or a SavedModel, in binary or text form.
#pragma once

#include "graph/model/model.h"
#include "graph/model/options.h"

// Loads a file or a SavedModel's folder into a model that is fresh from tr_model_init. This finds the checkpoint and
// the assets that belong to the file, but reads no values. Errors name the file, and leave a model that is good only
// for tr_model_deinit.
tr_status_t tr_model_load(tr_model_t *model, const char *path, tr_model_options_t options);

// Works like tr_model_load on the contents of a file, so no variables or assets are loaded.
tr_status_t tr_model_parse(tr_model_t *model, tr_str_t bytes, tr_model_options_t options);

// Fails if a model that has a `path` has been saved anew or removed, since its other files may then be another model's.
tr_status_t tr_model_check_unchanged(const tr_model_t *model);

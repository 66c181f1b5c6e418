// Loads what TensorFlow saves: a GraphDef, a MetaGraph or a SavedModel, in binary or text form.
#pragma once

#include "graph/model/model.h"

// Zeros give the defaults.
typedef struct {
  // The signature to use. Default: "serving_default", or the only signature, or none.
  const char *signature;

  // The comma-separated tags that choose a graph of a SavedModel. Default: "serve", or the only graph.
  const char *tags;

  // Whether the tasks can read the model's checkpoint themselves. Otherwise the loader reads the variables' values and
  // puts them in the graph as constants.
  bool has_shared_files;

  // What the caller's users call each option, for errors that tell them to change it.
  struct {
    const char *signature;     // Default: "signature".
    const char *tags;          // Default: "tags".
    const char *shared_files;  // Default: "shared_files".
  } names;
} tr_model_options_t;

// Loads a file or a SavedModel's folder into a model that is fresh from tr_model_init. The variables and assets that
// belong to the file come with it. Errors name the file, and leave a model that is good only for tr_model_deinit.
tr_status_t tr_model_load(tr_model_t *model, const char *path, tr_model_options_t options);

// Works like tr_model_load on the contents of a file, so no variables or assets are loaded.
tr_status_t tr_model_parse(tr_model_t *model, tr_str_t bytes, tr_model_options_t options);

// The choices that a caller makes when it loads a model. Zeros give the defaults.
#pragma once

#include <stdbool.h>

typedef struct {
  // The signature to use. Default: "serving_default", or the only signature, or none.
  const char *signature;

  // The comma-separated tags that choose a graph of a SavedModel. Default: "serve", or the only graph.
  const char *tags;

  // Whether the tasks can read the model's checkpoint themselves. Otherwise its values are sent to them.
  bool has_shared_files;

  // What the caller's users call each option, for errors that tell them to change it.
  struct {
    const char *signature;  // Default: "signature".
    const char *tags;       // Default: "tags".
  } names;
} tr_model_options_t;

// What is needed to restore a model's variables and to save them again, like TensorFlow's SaverDef.
#pragma once

#include "graph/op.h"

// All that this points to is borrowed. A name is empty if the model has no such node.
typedef struct {
  const Tensorflow__GraphDef *def;
  const tr_ops_t *ops;
  const char *filename_tensor;
  const char *restore_op;
  const char *save_op;
  const char *checkpoint;  // What a restore op must be given to read the model's checkpoint where it was loaded.
} tr_model_saver_t;

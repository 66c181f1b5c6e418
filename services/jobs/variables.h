// The variables of a graph, and the nodes that a job adds to it in order to save and restore them.
#pragma once

#include "base/arena.h"
#include "proto/graph.pb-c.h"
#include "tensor/tensor.h"

enum { TR_STORABLE_DTYPES = TR_ALL_DTYPES & ~(1 << TR_RESOURCE | 1 << TR_VARIANT) };

typedef struct {
  const char *name;  // Of its node, which is also its key in a checkpoint, as with tf.compat.v1.train.Saver.
  tr_dtype_t dtype;
  const char *description;  // Its name, dtype and declared shape.
  double size;              // In bytes, as far as the graph tells.

  const char *is_set;  // These two are tensors to fetch.
  const char *value;
  const char *new_value;  // To feed while `assign` runs.
  const char *assign;
} tr_saved_variable_t;

typedef TR_VECTOR(tr_saved_variable_t) tr_saved_variables_t;

// Adds the nodes to `graph`. All lives in `arena`, which is guarded. The variables are sorted by name.
tr_status_t tr_variables_expose(Tensorflow__GraphDef *graph, tr_arena_t *arena, tr_saved_variables_t *out_variables);

// The variables of a graph, and the nodes that a job adds to it in order to save and restore them.
#pragma once

#include "base/arena.h"
#include "proto/graph.pb-c.h"
#include "tensor/tensor.h"

enum { TR_STORABLE_DTYPES = TR_ALL_DTYPES & ~(1 << TR_RESOURCE | 1 << TR_VARIANT) };

typedef struct {
  const char *name;  // The node's name. It is also the key in a checkpoint, as with tf.compat.v1.train.Saver.
  tr_dtype_t dtype;
  const char *description;  // Its name, dtype and declared shape.
  double size;              // In bytes, as far as the graph tells.

  const char *is_set;     // The tensor that says whether the variable has a value.
  const char *value;      // The tensor to fetch for its value.
  const char *new_value;  // The placeholder to feed while `assign` runs.
  const char *assign;     // The node that assigns `new_value` to the variable.
} tr_saved_variable_t;

typedef TR_VECTOR(tr_saved_variable_t) tr_saved_variables_t;

// Adds the nodes that save and restore each variable to `graph`, and gives the variables sorted by name. The new nodes
// and the list live in `arena`, which the caller guards.
tr_status_t tr_variables_expose(Tensorflow__GraphDef *graph, tr_arena_t *arena, tr_saved_variables_t *out_variables);

// A graph's functions. Each is also an op, so a node may call one by using its name as the op's.
#pragma once

#include "graph/op.h"

// Start from a zeroed one. It lives in a guarded arena, and borrows the definitions.
typedef struct tr_library {
  tr_index_t by_name;
  TR_VECTOR(const tr_op_t *) functions;
  tr_index_t gradients_by_name;  // Of the function that they are for.
  TR_VECTOR(const Tensorflow__GradientDef *) gradients;

  // Optional: finds a function that is kept elsewhere, or gives NULL. It may use the guarded arena.
  const tr_op_t *(*find_more)(const struct tr_library *library, const char *name);
} tr_library_t;

// A name keeps its first definition. Bodies are checked only when they are used. `definitions` may be NULL.
tr_status_t tr_library_add(tr_library_t *library, tr_arena_t *arena, const Tensorflow__FunctionDefLibrary *definitions);

// `library` may be NULL.
const tr_op_t *tr_library_find(const tr_library_t *library, const char *name);

// The name of the library's gradient function for `name`, or NULL.
const char *tr_library_find_gradient(const tr_library_t *library, const char *name);

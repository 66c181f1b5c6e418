// The function library of a graph. Each function is also an op, so a node can call a function by giving its name as the
// op.
#pragma once

#include "graph/op.h"

// A zeroed library is empty. It lives in a guarded arena, and borrows the definitions that are added to it.
typedef struct tr_library {
  tr_index_t by_name;
  TR_VECTOR(const tr_op_t *) functions;
  tr_index_t gradients_by_name;  // Keyed by the name of the function that the gradient is for.
  TR_VECTOR(const Tensorflow__GradientDef *) gradients;

  // Optional. Looks up a function that is kept elsewhere, and returns NULL if there is none. It may allocate from the
  // guarded arena.
  const tr_op_t *(*find_more)(const struct tr_library *library, const char *name);
} tr_library_t;

// Adds functions and gradients. If a name is already defined, the earlier definition stays. A function's body is
// checked only when it is used. `definitions` may be NULL.
tr_status_t tr_library_add(tr_library_t *library, tr_arena_t *arena, const Tensorflow__FunctionDefLibrary *definitions);

// Returns the function with this name, or NULL. `library` may be NULL.
const tr_op_t *tr_library_find(const tr_library_t *library, const char *name);

// Returns the name of the gradient function for the function `name`, or NULL if it has none.
const char *tr_library_find_gradient(const tr_library_t *library, const char *name);

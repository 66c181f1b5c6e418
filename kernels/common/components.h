// The dtypes and shapes of the tensors in a tuple, such as an element of a queue. Immutable.
#pragma once

#include "executor/kernel.h"

typedef struct {
  tr_object_t object;
  int count;
  tr_dtype_t *dtypes;
  tr_shape_t *shapes;  // NULL if any shape will do.
  tr_arena_t arena;
} tr_components_t;

typedef struct {
  const char *dtypes_attr;
  const char *shapes_attr;        // Optional.
  bool allows_partial_shapes;     // Without it, the attr may be empty instead.
  tr_dtype_t leading_scalars[2];  // Components that come before those of the attrs, up to the first TR_NO_DTYPE.
} tr_components_options_t;

tr_status_t tr_components_create(const tr_node_t *node, tr_components_options_t options,
                                 tr_components_t **out_components);

static inline tr_components_t *tr_components_retain(tr_components_t *components) {
  return (tr_components_t *)tr_retain(&components->object);
}

static inline void tr_components_release(tr_components_t *components) { tr_release((tr_object_t *)components); }

// For a kernel whose state begins with a pointer to components.
void tr_components_destroy_state(void *state);
#define TR_COMPONENTS_STATE .state_size = sizeof(tr_components_t *), .destroy = tr_components_destroy_state

// These check what a node asks for against the components that a resource has.
tr_status_t tr_components_check_dtypes(const tr_components_t *components, const tr_components_t *wanted);
tr_status_t tr_components_check_same(const tr_components_t *components, const tr_components_t *wanted);

// Checks a value for component `index`, or a batch of `batch_size` values unless that is negative.
tr_status_t tr_components_check_value(const tr_components_t *components, int index, const tr_tensor_t *value,
                                      int64_t batch_size);

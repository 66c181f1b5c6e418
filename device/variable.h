// A mutable tensor. It serves resource variables, and is what a reference edge points to.
//
// Reading shares the buffer. So whoever writes in place first calls tr_tensor_make_writable, which copies the
// elements if a reader, such as a send, still holds them.
#pragma once

#include "base/sync.h"
#include "tensor/tensor.h"

typedef struct {
  tr_object_t object;
  tr_mutex_t mutex;   // Guards `value`.
  tr_tensor_t value;  // Empty until the variable is initialized.
  // A reference variable's node fixes these two before it shares the variable.
  tr_dtype_t declared_dtype;
  tr_tensor_t declared_shape;  // An int64 vector.
  char name[];                 // For messages.
} tr_variable_t;

extern const tr_class_t tr_variable_class;

// NULL if there is no memory.
tr_variable_t *tr_variable_create(const char *name);

// FAILED_PRECONDITION if the variable is not initialized.
tr_status_t tr_variable_read(tr_variable_t *variable, tr_tensor_t *out_value);
tr_status_t tr_variable_uninitialized(const tr_variable_t *variable);

// A value for a reference edge. Consumes `variable`.
tr_tensor_t tr_variable_reference(tr_variable_t *variable, tr_dtype_t dtype);

// The variable that a reference points to, borrowed from it.
static inline tr_variable_t *tr_referenced_variable(const tr_tensor_t *reference) {
  return (tr_variable_t *)reference->owner;
}

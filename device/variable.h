// A variable is a mutable tensor. It is the resource behind a resource variable, and it is also what a reference edge
// points to.
//
// Reading a variable shares its buffer instead of copying it. So code that writes in place must first call
// tr_tensor_make_writable, which copies the elements if a reader, such as a send, still holds them.
#pragma once

#include "base/sync.h"
#include "tensor/tensor.h"

typedef struct {
  tr_object_t object;
  tr_mutex_t mutex;   // Guards `value`.
  tr_tensor_t value;  // Empty until the variable is initialized.
  // For a reference variable, its node sets `declared_dtype` and `declared_shape` before any other code sees it.
  tr_dtype_t declared_dtype;
  tr_tensor_t declared_shape;  // An int64 vector.
  char name[];                 // For error messages.
} tr_variable_t;

extern const tr_class_t tr_variable_class;

// Returns an uninitialized variable, or NULL if there is no memory.
tr_variable_t *tr_variable_create(const char *name);

// Gives a tensor that shares the variable's current value. Returns FAILED_PRECONDITION if it is not initialized.
tr_status_t tr_variable_read(tr_variable_t *variable, tr_tensor_t *out_value);

// Returns the FAILED_PRECONDITION error for a variable that is not initialized.
tr_status_t tr_variable_uninitialized(const tr_variable_t *variable);

// Returns the tensor that a reference edge to `variable` carries. Consumes `variable`.
tr_tensor_t tr_variable_reference(tr_variable_t *variable, tr_dtype_t dtype);

// Returns the variable that a reference points to. It is borrowed from the reference.
static inline tr_variable_t *tr_referenced_variable(const tr_tensor_t *reference) {
  return (tr_variable_t *)reference->owner;
}

// Access to the variables behind a kernel's inputs, which may be references or resource handles.
//
//   TR_AUTO_UNLOCK locked = {0};
//   TR_TRY(tr_variables_lock_to_write(call, 0, 1, dtype, &locked));
//   tr_tensor_t *value = tr_locked_value(&locked, 0);
#pragma once

#include "device/variable.h"
#include "executor/kernel.h"

enum { TR_MAX_LOCKED_VARIABLES = 4 };

// Start from a zeroed one.
typedef struct {
  int count;
  tr_variable_t *variables[TR_MAX_LOCKED_VARIABLES];  // In the order of the inputs. One may occur twice.
} tr_locked_variables_t;

// Gives a new reference. NOT_FOUND if a handle names no variable.
tr_status_t tr_call_find_variable(const tr_call_t *call, int index, tr_variable_t **out_variable);

// Locks the variables of `count` inputs from `first` on, and checks that each is initialized and of `dtype`.
// Unlock them whether or not this succeeds. Reading under the lock, unlike tr_variable_read, never makes a writer copy.
tr_status_t tr_variables_lock_to_read(const tr_call_t *call, int first, int count, tr_dtype_t dtype,
                                      tr_locked_variables_t *out_locked);

// As tr_variables_lock_to_read, and sees to it that the elements may be overwritten.
tr_status_t tr_variables_lock_to_write(const tr_call_t *call, int first, int count, tr_dtype_t dtype,
                                       tr_locked_variables_t *out_locked);

void tr_variables_unlock(tr_locked_variables_t *locked);
#define TR_AUTO_UNLOCK TR_CLEANUP(tr_variables_unlock) tr_locked_variables_t

static inline tr_tensor_t *tr_locked_value(const tr_locked_variables_t *locked, int index) {
  return &locked->variables[index]->value;
}

// The reference form of an op passes its first input on. The resource form has no output.
static inline void tr_call_forward_reference(tr_call_t *call) {
  if (call->output_count) tr_tensor_move(&call->inputs[0], &call->outputs[0]);
}

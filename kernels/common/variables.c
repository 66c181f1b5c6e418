#include "kernels/common/variables.h"

#include <assert.h>

tr_status_t tr_call_find_variable(const tr_call_t *call, int index, tr_variable_t **out_variable) {
  const tr_tensor_t *input = &call->inputs[index];
  tr_object_t *object = NULL;
  tr_status_t status = TR_OK;
  if (input->flags & TR_TENSOR_REFERENCE) {
    object = tr_retain(input->owner);
  } else {
    status = tr_resources_find(call->context->resources, input, &tr_variable_class, &object);
  }
  *out_variable = (tr_variable_t *)object;
  return status;
}

// The variable with the lowest address above that of `previous`, or NULL. Locking in this order cannot deadlock.
static tr_variable_t *next_by_address(const tr_locked_variables_t *set, const tr_variable_t *previous) {
  tr_variable_t *next = NULL;
  for (int i = 0; i < set->count; i++) {
    uintptr_t address = (uintptr_t)set->variables[i];
    if (address > (uintptr_t)previous && (!next || address < (uintptr_t)next)) next = set->variables[i];
  }
  return next;
}

static void release_all(tr_locked_variables_t *set) {
  while (set->count) tr_release(&set->variables[--set->count]->object);
}

tr_status_t tr_variables_lock_to_read(const tr_call_t *call, int first, int count, tr_dtype_t dtype,
                                      tr_locked_variables_t *out_locked) {
  assert(count <= TR_MAX_LOCKED_VARIABLES);
  for (out_locked->count = 0; out_locked->count < count; out_locked->count++) {
    int index = out_locked->count;
    tr_status_t status = tr_call_find_variable(call, first + index, &out_locked->variables[index]);
    if (status) {
      release_all(out_locked);
      return status;
    }
  }
  for (tr_variable_t *variable = NULL; (variable = next_by_address(out_locked, variable));) tr_lock(&variable->mutex);
  for (int i = 0; i < count; i++) {
    const tr_variable_t *variable = out_locked->variables[i];
    if (!tr_tensor_is_set(&variable->value)) return tr_variable_uninitialized(variable);
    TR_REQUIRE(variable->value.dtype == dtype, "variable %s holds %s, not %s", variable->name,
               tr_dtype_name(variable->value.dtype), tr_dtype_name(dtype));
  }
  return TR_OK;
}

tr_status_t tr_variables_lock_to_write(const tr_call_t *call, int first, int count, tr_dtype_t dtype,
                                       tr_locked_variables_t *out_locked) {
  TR_TRY(tr_variables_lock_to_read(call, first, count, dtype, out_locked));
  for (int i = 0; i < count; i++) TR_TRY(tr_tensor_make_writable(tr_call_memory(call), tr_locked_value(out_locked, i)));
  return TR_OK;
}

void tr_variables_unlock(tr_locked_variables_t *locked) {
  for (tr_variable_t *variable = NULL; (variable = next_by_address(locked, variable));) tr_unlock(&variable->mutex);
  release_all(locked);
}

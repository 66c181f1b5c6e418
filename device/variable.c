#include "device/variable.h"

#include "base/alloc.h"

static void destroy(tr_object_t *object) {
  tr_tensor_release(&((tr_variable_t *)object)->value);
  tr_tensor_release(&((tr_variable_t *)object)->declared_shape);
  tr_free(object);
}

const tr_class_t tr_variable_class = {"variable", destroy};

tr_variable_t *tr_variable_create(const char *name) {
  tr_variable_t *variable = tr_alloc_array(1, sizeof *variable + strlen(name) + 1);
  if (!variable) return NULL;
  tr_object_init(&variable->object, &tr_variable_class);
  stpcpy(variable->name, name);
  return variable;
}

tr_status_t tr_variable_uninitialized(const tr_variable_t *variable) {
  return tr_error(TR_FAILED_PRECONDITION, "Attempting to use uninitialized value %s", variable->name);
}

tr_status_t tr_variable_read(tr_variable_t *variable, tr_tensor_t *out_value) {
  tr_lock(&variable->mutex);
  tr_tensor_share(&variable->value, out_value);
  tr_unlock(&variable->mutex);
  return tr_tensor_is_set(out_value) ? TR_OK : tr_variable_uninitialized(variable);
}

tr_tensor_t tr_variable_reference(tr_variable_t *variable, tr_dtype_t dtype) {
  return (tr_tensor_t){.dtype = dtype, .flags = TR_TENSOR_BUFFERED | TR_TENSOR_REFERENCE, .owner = &variable->object};
}

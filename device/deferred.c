#include "device/deferred.h"

#include "base/alloc.h"

static void destroy(tr_object_t *object) {
  tr_deferred_t *deferred = (tr_deferred_t *)object;
  if (deferred->deinit) deferred->deinit(deferred);
  tr_tensor_release(&deferred->loaded);
  tr_free(deferred);
}

const tr_class_t tr_deferred_class = {"deferred tensor", destroy};

tr_status_t tr_deferred_wrap(tr_deferred_t *deferred, tr_dtype_t dtype, tr_shape_t shape, tr_tensor_t *out_tensor) {
  tr_object_init(&deferred->object, &tr_deferred_class);
  return tr_tensor_wrap(&deferred->object, NULL, dtype, shape, out_tensor);
}

bool tr_deferred_try_resolve(tr_tensor_t *tensor) {
  tr_deferred_t *deferred = tr_deferred_of(tensor);
  if (!deferred) return true;
  tr_tensor_t loaded;
  tr_lock(&deferred->mutex);
  tr_tensor_share(&deferred->loaded, &loaded);
  tr_unlock(&deferred->mutex);
  if (!tr_tensor_is_set(&loaded)) return false;
  tr_tensor_release(tensor);
  *tensor = loaded;
  return true;
}

tr_status_t tr_deferred_load(tr_tensor_t *tensor, tr_memory_t *memory, const tr_cancel_t *cancel) {
  if (tr_deferred_try_resolve(tensor)) return TR_OK;
  tr_deferred_t *deferred = tr_deferred_of(tensor);
  TR_AUTO_TENSOR value = {0};
  TR_TRY(tr_tensor_create(memory, tensor->dtype, tr_tensor_shape(tensor), &value));
  TR_TRY(deferred->read(deferred, &(tr_deferred_read_t){.target = &value, .cancel = cancel}));
  tr_lock(&deferred->mutex);
  if (!tr_tensor_is_set(&deferred->loaded)) tr_tensor_move(&value, &deferred->loaded);
  tr_unlock(&deferred->mutex);
  tr_deferred_try_resolve(tensor);
  return TR_OK;
}

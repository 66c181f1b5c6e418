#include "api/array.h"
#include "api/eager/op.h"
#include "base/alloc.h"

tr_status_t tr_handle_set_shape(tryst_handle_t *handle, tr_shape_t shape) {
  handle->rank = shape.rank;
  if (!(handle->dims = tr_alloc_array((size_t)TR_MAX(shape.rank, 0), sizeof(int64_t)))) return tr_out_of_memory();
  for (int i = 0; i < shape.rank; i++) handle->dims[i] = shape.dims[i];
  return TR_OK;
}

static tr_status_t write_value(tr_chore_t *chore) {
  tryst_handle_t *handle = chore->outputs[0];
  handle->place = tr_place_new(chore->context, chore->task, handle->dtype);
  TR_TRY(tr_handle_set_shape(handle, tr_tensor_shape(&chore->value)));
  return tr_place_write(chore->context, handle->place, &chore->value, chore->deadline);
}

tryst_status_t tryst_handle_create(tryst_context_t *context, const tryst_array_t *value, const char *device,
                                   int64_t timeout_ms, tryst_handle_t **out_handle) {
  *out_handle = NULL;
  TR_AUTO_CHORE *chore = NULL;
  TR_TRY(tr_chore_create(context, NULL, 0, device, timeout_ms, &chore));
  TR_TRY(tr_chore_add_outputs(chore, &(tr_type_t){value->tensor.dtype}, 1));
  chore->perform = write_value;
  tr_tensor_share(&value->tensor, &chore->value);
  if (context->is_async) TR_TRY(tr_tensor_make_writable(NULL, &chore->value));  // The program may go on to write to it.
  return tr_chore_submit(&chore, out_handle);
}

static tr_status_t copy(tr_chore_t *chore) {
  const tryst_handle_t *original = chore->inputs[0];
  tryst_handle_t *handle = chore->outputs[0];
  handle->place = tr_place_new(chore->context, chore->task, handle->dtype);
  TR_TRY(tr_handle_set_shape(handle, (tr_shape_t){original->rank, original->dims}));
  return tr_place_copy(chore->context, original->place, handle->place, chore->deadline);
}

tryst_status_t tryst_handle_copy(tryst_handle_t *handle, const char *device, int64_t timeout_ms,
                                 tryst_handle_t **out_copy) {
  *out_copy = NULL;
  TR_REQUIRE(handle->dtype != TR_RESOURCE, "a resource cannot be copied; ops that use it go to its device");
  TR_AUTO_CHORE *chore = NULL;
  TR_TRY(tr_chore_create(handle->context, &handle, 1, device, timeout_ms, &chore));
  TR_TRY(tr_chore_add_outputs(chore, &(tr_type_t){handle->dtype}, 1));
  chore->perform = copy;
  return tr_chore_submit(&chore, out_copy);
}

void tryst_handle_destroy(tryst_handle_t *handle) { tr_release((tr_object_t *)handle); }

bool tryst_handle_is_ready(const tryst_handle_t *handle) {
  tr_lock(&handle->context->mutex);
  bool is_ready = handle->is_ready;
  tr_unlock(&handle->context->mutex);
  return is_ready;
}

tryst_status_t tryst_handle_wait(const tryst_handle_t *handle, int64_t timeout_ms) {
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  tr_status_t status = TR_OK;
  tr_lock(&handle->context->mutex);
  while (!status && !handle->is_ready) status = tr_context_await_locked(handle->context, deadline);
  tr_unlock(&handle->context->mutex);
  return status ? status : tr_status_clone(handle->failure);
}

tryst_status_t tryst_handle_read(const tryst_handle_t *handle, int64_t timeout_ms, tryst_array_t **out_array) {
  *out_array = NULL;
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  TR_TRY(tryst_handle_wait(handle, timeout_ms));
  tr_tensor_t value;
  TR_TRY(tr_place_read(handle->context, handle->place, deadline, &value));
  return tr_array_of_tensor(&value, out_array);
}

static bool has_tensor(const tryst_handle_t *handle) { return tryst_handle_is_ready(handle) && !handle->failure; }

tryst_dtype_t tryst_handle_dtype(const tryst_handle_t *handle) { return (tryst_dtype_t)handle->dtype; }

const char *tryst_handle_device(const tryst_handle_t *handle) {
  return has_tensor(handle) ? handle->context->devices[handle->place.task] : NULL;
}

int tryst_handle_rank(const tryst_handle_t *handle) { return has_tensor(handle) ? handle->rank : -1; }

const int64_t *tryst_handle_dims(const tryst_handle_t *handle) { return has_tensor(handle) ? handle->dims : NULL; }

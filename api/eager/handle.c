#include "api/eager/handle.h"

#include "api/array.h"
#include "base/alloc.h"

static size_t mirror_count(const tryst_handle_t *handle) { return handle->mirrors.size / sizeof(tr_remote_tensor_t); }

static tr_remote_tensor_t mirror_at(const tryst_handle_t *handle, size_t index) {
  return ((const tr_remote_tensor_t *)handle->mirrors.data)[index];
}

static void destroy(tr_object_t *object) {
  tryst_handle_t *handle = (tryst_handle_t *)object;
  tr_remote_tensor_drop(handle->client, handle->tensor);
  for (size_t i = 0; i < mirror_count(handle); i++) tr_remote_tensor_drop(handle->client, mirror_at(handle, i));
  tr_buf_deinit(&handle->mirrors);
  tr_status_free(handle->failure);
  tr_free(handle->dims);
  tr_free(handle);
}

tryst_handle_t *tr_handle_new(tryst_context_t *context, tr_eager_client_t *client, tr_dtype_t dtype) {
  static const tr_class_t type = {"eager handle", destroy};
  tryst_handle_t *handle = TR_NEW(tryst_handle_t);
  if (!handle) return NULL;
  tr_object_init(&handle->object, &type);
  handle->context = context;
  handle->client = client;
  handle->dtype = dtype;
  return handle;
}

void tryst_handle_destroy(tryst_handle_t *handle) { tr_release((tr_object_t *)handle); }

tr_status_t tr_handle_set_shape(tryst_handle_t *handle, tr_shape_t shape) {
  handle->rank = shape.rank;
  if (!(handle->dims = tr_alloc_array((size_t)TR_MAX(shape.rank, 0), sizeof(int64_t)))) return tr_out_of_memory();
  for (int i = 0; i < shape.rank; i++) handle->dims[i] = shape.dims[i];
  return TR_OK;
}

void tr_handle_set_pending(tryst_handle_t *handle) { handle->is_pending = true; }

void tr_handle_set_ready(tryst_handle_t *handle, tr_status_t status) {
  tr_lock(&handle->mutex);
  handle->failure = status;
  handle->is_pending = false;
  tr_broadcast(&handle->ready);
  tr_unlock(&handle->mutex);
}

static bool find_mirror_locked(const tryst_handle_t *handle, int32_t task, tr_remote_tensor_t *out_mirror) {
  for (size_t i = 0; i < mirror_count(handle); i++) {
    if (mirror_at(handle, i).task != task) continue;
    *out_mirror = mirror_at(handle, i);
    return true;
  }
  return false;
}

bool tr_handle_find_mirror(tryst_handle_t *handle, int32_t task, tr_remote_tensor_t *out_mirror) {
  tr_lock(&handle->mutex);
  bool is_found = find_mirror_locked(handle, task, out_mirror);
  tr_unlock(&handle->mutex);
  return is_found;
}

bool tr_handle_add_mirror(tryst_handle_t *handle, tr_remote_tensor_t mirror) {
  tr_lock(&handle->mutex);
  bool is_first = !find_mirror_locked(handle, mirror.task, &(tr_remote_tensor_t){0});
  if (is_first) tr_buf_append(&handle->mirrors, &mirror, sizeof mirror);
  bool is_kept = is_first && !handle->mirrors.failed;
  tr_unlock(&handle->mutex);
  return is_kept;
}

// Returns whether the handle has become ready by the deadline.
static bool await_ready(const tryst_handle_t *constant_handle, int64_t deadline) {
  tryst_handle_t *handle = (tryst_handle_t *)constant_handle;  // For its mutex.
  tr_lock(&handle->mutex);
  while (handle->is_pending && tr_now() < deadline) tr_wait_until(&handle->ready, &handle->mutex, deadline);
  bool is_ready = !handle->is_pending;
  tr_unlock(&handle->mutex);
  return is_ready;
}

bool tryst_handle_is_ready(const tryst_handle_t *handle) { return await_ready(handle, 0); }

tryst_status_t tryst_handle_wait(const tryst_handle_t *handle, int64_t timeout_ms) {
  if (await_ready(handle, tr_deadline_of_timeout(timeout_ms))) return tr_status_clone(handle->failure);
  return tr_error(TR_DEADLINE_EXCEEDED, "the timeout has passed while earlier ops were running");
}

tryst_status_t tryst_handle_read(const tryst_handle_t *handle, int64_t timeout_ms, tryst_array_t **out_array) {
  *out_array = NULL;
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  TR_TRY(tryst_handle_wait(handle, timeout_ms));
  tr_tensor_t value;
  TR_TRY(tr_remote_tensor_read(handle->client, handle->tensor, deadline, &value));
  return tr_array_of_tensor(&value, out_array);
}

static bool has_tensor(const tryst_handle_t *handle) { return tryst_handle_is_ready(handle) && !handle->failure; }

tryst_dtype_t tryst_handle_dtype(const tryst_handle_t *handle) { return (tryst_dtype_t)handle->dtype; }

const char *tryst_handle_device(const tryst_handle_t *handle) {
  return has_tensor(handle) ? handle->client->devices[handle->tensor.task] : NULL;
}

int tryst_handle_rank(const tryst_handle_t *handle) { return has_tensor(handle) ? handle->rank : -1; }

const int64_t *tryst_handle_dims(const tryst_handle_t *handle) { return has_tensor(handle) ? handle->dims : NULL; }

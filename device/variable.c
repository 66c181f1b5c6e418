#include "device/variable.h"

#include "base/alloc.h"
#include "base/shard.h"
#include "device/save_hold.h"
#include "tensor/elements.h"
#include "tensor/save_copies.h"

enum { FOLD_NANOS_PER_ROW = 100 };
static const double copy_nanos_per_byte = 0.1;

static void destroy(tr_object_t *object) {
  tr_variable_t *variable = (tr_variable_t *)object;
  tr_overlay_destroy(variable->overlay);
  tr_tensor_release(&variable->value);
  tr_tensor_release(&variable->declared_shape);
  tr_free(variable);
}

const tr_class_t tr_variable_class = {"variable", destroy};

tr_variable_t *tr_variable_create(const char *name) {
  tr_variable_t *variable = tr_alloc_array(1, sizeof *variable + strlen(name) + 1);
  if (!variable) return NULL;
  tr_object_init(&variable->object, &tr_variable_class);
  tr_group_lock_init(&variable->lock, &variable->object);
  tr_stripes_init(&variable->stripes);
  stpcpy(variable->name, name);
  return variable;
}

tr_status_t tr_variable_uninitialized(const tr_variable_t *variable) {
  return tr_error(TR_FAILED_PRECONDITION, "Attempting to use uninitialized value %s", variable->name);
}

static void share_locked(tr_variable_t *variable, tr_tensor_t *out_value) {
  if (tr_tensor_is_writable(&variable->value)) {
    variable->had_buffer_alone = true;
    if (variable->value.flags & TR_TENSOR_BUFFERED) tr_buffer_reinstate(variable->value.owner);
  }
  tr_tensor_share(&variable->value, out_value);
}

bool tr_variable_try_share(tr_variable_t *variable, tr_tensor_t *out_value) {
  tr_lock(&variable->lock.mutex);
  bool is_ready = tr_group_lock_is_readable_locked(&variable->lock) && !variable->overlay;
  if (is_ready) share_locked(variable, out_value);
  tr_unlock(&variable->lock.mutex);
  return is_ready;
}

void tr_variable_share(tr_variable_t *variable, tr_tensor_t *out_value) {
  tr_lock(&variable->lock.mutex);
  share_locked(variable, out_value);
  tr_unlock(&variable->lock.mutex);
}

bool tr_variable_is_initialized(tr_variable_t *variable) {
  tr_lock(&variable->lock.mutex);
  bool is_initialized = tr_tensor_is_set(&variable->value);
  tr_unlock(&variable->lock.mutex);
  return is_initialized;
}

tr_dtype_t tr_variable_describe(tr_variable_t *variable, int *out_rank, int64_t out_dims[TR_MAX_RANK]) {
  tr_lock(&variable->lock.mutex);
  tr_dtype_t dtype = variable->value.dtype;
  *out_rank = dtype ? variable->value.rank : 0;
  for (int i = 0; i < *out_rank; i++) out_dims[i] = tr_tensor_dims(&variable->value)[i];
  tr_unlock(&variable->lock.mutex);
  return dtype;
}

static void drop_overlay(tr_variable_t *variable) {
  tr_overlay_destroy(variable->overlay);
  variable->overlay = NULL;
}

void tr_variable_exchange(tr_variable_t *variable, tr_tensor_t *value) {
  drop_overlay(variable);
  tr_tensor_t former = variable->value;
  if (!tr_tensor_is_writable(&former)) tr_buffer_supersede(former.owner);
  tr_lock(&variable->lock.mutex);
  variable->value = *value;
  tr_unlock(&variable->lock.mutex);
  variable->had_buffer_alone = false;
  *value = former;
}

tr_status_t tr_variable_create_buffer(const tr_variable_t *variable, tr_memory_t *memory, tr_tensor_t *out_tensor) {
  const tr_tensor_t *value = &variable->value;
  *out_tensor = (tr_tensor_t){0};
  tr_memory_set_need(tr_is_held_by_save(value) ? TR_NEED_SAVE_COPY : TR_NEED_CAN_WAIT);
  tr_status_t status = tr_buffer_create(memory, tr_tensor_bytes(value), tr_dtype_in(value->dtype, TR_OBJECTS),
                                        &out_tensor->owner, &out_tensor->data);
  tr_memory_set_need(TR_NEED_AT_ONCE);
  if (status) return tr_status_annotate(status, "a copy of variable %s", variable->name);
  out_tensor->dtype = value->dtype;
  out_tensor->flags = TR_TENSOR_BUFFERED;
  out_tensor->rank = 1;
  out_tensor->count = out_tensor->inline_dims[0] = value->count;
  return TR_OK;
}

void tr_variable_swap_buffer(tr_variable_t *variable, tr_tensor_t *tensor) {
  tr_buffer_supersede(variable->value.owner);
  tr_tensor_t fresh = *tensor;
  tensor->data = variable->value.data;
  tensor->owner = variable->value.owner;
  variable->value.data = fresh.data;
  variable->value.owner = fresh.owner;
}

typedef struct {
  const tr_tensor_t *to, *from;
} copy_t;

static void copy_elements(void *context, int64_t begin, int64_t end) {
  const copy_t *copy = context;
  tr_elements_copy(copy->to->dtype, tr_tensor_element(copy->to, begin), tr_tensor_element(copy->from, begin),
                   end - begin);
}

tr_status_t tr_variable_make_writable(tr_variable_t *variable, const tr_device_t *device, int max_threads) {
  tr_tensor_t *value = &variable->value;
  if (!tr_tensor_is_writable(value)) {
    TR_AUTO_TENSOR copy = {0};
    TR_TRY(tr_variable_create_buffer(variable, device->memory, &copy));
    tr_buffer_supersede(value->owner);  // The budget learns of the copy before the time that it takes.
    tr_streams_shard(device->streams, max_threads, value->count, copy_nanos_per_byte * tr_dtype_size(value->dtype),
                     copy_elements, &(copy_t){&copy, value});
    tr_variable_swap_buffer(variable, &copy);
  }
  if (variable->overlay) tr_overlay_fold(variable->overlay, tr_tensor_data(value));
  drop_overlay(variable);
  return TR_OK;
}

double tr_variable_make_writable_nanos(const tr_variable_t *variable) {
  const tr_overlay_t *overlay = variable->overlay;
  size_t row_count = overlay ? overlay->rows.count : 0;
  size_t bytes = overlay ? row_count * overlay->row_bytes : 0;
  if (!tr_tensor_is_writable(&variable->value)) bytes += tr_tensor_bytes(&variable->value);
  return copy_nanos_per_byte * (double)bytes + FOLD_NANOS_PER_ROW * (double)row_count;
}

tr_tensor_t tr_variable_reference(tr_variable_t *variable, tr_dtype_t dtype) {
  return (tr_tensor_t){.dtype = dtype, .flags = TR_TENSOR_BUFFERED | TR_TENSOR_REFERENCE, .owner = &variable->object};
}

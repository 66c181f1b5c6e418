#include "device/save_hold.h"

#include "tensor/save_copies.h"

static tr_object_t *owner_of(const tr_tensor_t *value) {
  return value->flags & TR_TENSOR_BUFFERED ? value->owner : NULL;
}

void tr_save_hold(const tr_device_t *device, const tr_tensor_t *value) {
  tr_memory_hold(device->memory, owner_of(value));
}

void tr_save_let_go(const tr_device_t *device, tr_tensor_t *value) {
  tr_memory_end_hold(device->memory, owner_of(value));
  tr_tensor_release(value);
}

bool tr_is_held_by_save(const tr_tensor_t *value) { return tr_buffer_is_held(owner_of(value)); }

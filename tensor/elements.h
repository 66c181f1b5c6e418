// The elements that are pointers to counted objects: strings, resource handles and variants. Null stands for the
// empty string, handle or variant. An object is immutable while more than one element points to it.
#pragma once

#include "tensor/tensor.h"

// Overwrites `count` elements. Unlike memcpy, it keeps the counts of objects right.
static inline void tr_elements_copy(tr_dtype_t dtype, void *to, const void *from, int64_t count) {
  if (!tr_dtype_in(dtype, TR_OBJECTS)) {
    memcpy(to, from, (size_t)count * tr_dtype_size(dtype));
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    tr_object_t *former = ((tr_object_t **)to)[i];
    ((tr_object_t **)to)[i] = tr_retain(((tr_object_t *const *)from)[i]);
    tr_release(former);
  }
}

// For code that fills a new tensor by moving bytes: takes a count on each element. Does nothing for plain dtypes.
// Between the first byte moved and this call, nothing may fail.
void tr_elements_retain_all(const tr_tensor_t *tensor);

static inline tr_object_t *tr_tensor_object(const tr_tensor_t *tensor, int64_t index) {
  return ((tr_object_t **)tensor->data)[index];
}

// Consumes `object`.
void tr_tensor_set_object(tr_tensor_t *tensor, int64_t index, tr_object_t *object);

// Consumes `object`, which is NULL if there was no memory to make it.
tr_status_t tr_tensor_of_object(tr_dtype_t dtype, tr_object_t *object, tr_tensor_t *out_tensor);

typedef struct {
  tr_object_t object;
  size_t size;
  char data[];  // Followed by a zero, though it may contain others.
} tr_string_t;

// The caller fills in the bytes, and may lower `size` if it moves the final zero. NULL if there is no memory.
tr_string_t *tr_string_create(size_t size);

// The bytes are followed by a zero.
static inline tr_str_t tr_tensor_string(const tr_tensor_t *tensor, int64_t index) {
  const tr_string_t *string = (const tr_string_t *)tr_tensor_object(tensor, index);
  return string ? (tr_str_t){string->data, string->size} : (tr_str_t){"", 0};
}

tr_status_t tr_tensor_set_string(tr_tensor_t *tensor, int64_t index, tr_str_t text);
tr_status_t tr_tensor_of_string(tr_str_t text, tr_tensor_t *out_tensor);

// Names a resource. The device that made a handle binds it, so that using it looks nothing up.
typedef struct {
  tr_object_t object;
  const char *device;
  const char *container;
  const char *name;
  const char *type_name;
  tr_object_t *binding;  // Owned; NULL in a handle that came over the wire.
} tr_handle_t;

// Copies the strings. NULL if there is no memory.
tr_handle_t *tr_handle_create(const char *device, const char *container, const char *name, const char *type_name);

// A value made of tensors, such as a list or an optional.
typedef struct {
  tr_object_t object;
  const char *type_name;
  tr_str_t metadata;
  tr_tensor_t *items;  // From tr_alloc. Some may be empty.
  int64_t count;
  int64_t capacity;
  tr_object_t *local_state;  // Optional and owned. A variant that has it cannot leave its task.
} tr_variant_t;

// Copies the strings, and starts with `count` empty items. NULL if there is no memory.
tr_variant_t *tr_variant_create(const char *type_name, tr_str_t metadata, int64_t count);

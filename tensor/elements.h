// The elements that are pointers to counted objects: strings, resource handles and variants. Null stands for the
// empty string, handle or variant. An object is immutable while more than one element points to it.
#pragma once

#include "tensor/storage.h"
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

// About how much memory the tensor holds outside the budget: a small buffer, and the bytes of strings.
size_t tr_tensor_uncounted_bytes(const tr_tensor_t *tensor);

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

// Much that handles variants recurses, so their nesting is limited.
enum { TR_MAX_VARIANT_DEPTH = 32 };

// A value made of tensors, such as a list or an optional.
typedef struct {
  tr_object_t object;
  const char *type_name;
  tr_str_t metadata;   // Aligned for any integer.
  tr_tensor_t *items;  // In `storage`. Some may be empty.
  int64_t count;
  tr_storage_t storage;
  int depth;                 // Of the variants that tr_variant_set_item has nested in it.
  tr_object_t *local_state;  // Optional and owned. A variant that has it cannot leave its task.
} tr_variant_t;

// Copies the strings, and starts with `count` empty items. NULL if there is no memory.
tr_variant_t *tr_variant_create(const char *type_name, tr_str_t metadata, int64_t count);

// Drops the items past `count`, or adds empty ones in amortized constant time each. The items may move.
tr_status_t tr_variant_resize(tr_variant_t *variant, tr_memory_t *memory, int64_t count);

// Moves `*item` in, unless that would nest variants too deeply.
tr_status_t tr_variant_set_item(tr_variant_t *variant, int64_t index, tr_tensor_t *item);

// The variant at `index` of a writable tensor, which is first replaced by a copy if anything else points to it.
tr_status_t tr_tensor_own_variant(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, tr_variant_t **out_variant);

// Strings, resource handles and variants. A tensor element of one of these dtypes is a pointer to a reference-counted
// object, and a null pointer stands for the empty string, handle or variant. An object must not be changed while more
// than one element points to it.
#pragma once

#include "tensor/storage.h"
#include "tensor/tensor.h"

// Overwrites `count` elements of any dtype. Unlike memcpy, it retains the objects that it copies and releases those
// that it overwrites.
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

// Retains the object of each element. Code that fills a new tensor by copying raw bytes calls this afterwards. Such
// code must not fail between the first copy and this call, because the tensor would then release objects that it does
// not own. Does nothing for plain dtypes.
void tr_elements_retain_all(const tr_tensor_t *tensor);

static inline tr_object_t *tr_tensor_object(const tr_tensor_t *tensor, int64_t index) {
  return ((tr_object_t **)tensor->data)[index];
}

// Makes an element point to `object`, and releases the object that it pointed to. Consumes `object`.
void tr_tensor_set_object(tr_tensor_t *tensor, int64_t index, tr_object_t *object);

// Makes a scalar, and consumes `object`. A NULL `object` means that its allocation has failed, and gives
// RESOURCE_EXHAUSTED.
tr_status_t tr_tensor_of_object(tr_dtype_t dtype, tr_object_t *object, tr_tensor_t *out_tensor);

typedef struct {
  tr_object_t object;
  size_t size;
  char data[];  // A zero byte follows the `size` bytes, which may contain zeros too.
} tr_string_t;

// Returns a string whose bytes the caller fills in, or NULL if there is no memory. The caller may lower `size`, and
// must then write a zero byte at the new end.
tr_string_t *tr_string_create(size_t size);

// Returns a string element, borrowed from the tensor. A zero byte follows it.
static inline tr_str_t tr_tensor_string(const tr_tensor_t *tensor, int64_t index) {
  const tr_string_t *string = (const tr_string_t *)tr_tensor_object(tensor, index);
  return string ? (tr_str_t){string->data, string->size} : (tr_str_t){"", 0};
}

tr_status_t tr_tensor_set_string(tr_tensor_t *tensor, int64_t index, tr_str_t text);
tr_status_t tr_tensor_of_string(tr_str_t text, tr_tensor_t *out_tensor);

// Estimates how much memory the tensor holds outside the memory budget (tensor/memory.h): its buffer if that is small,
// and the bytes of its strings.
size_t tr_tensor_uncounted_bytes(const tr_tensor_t *tensor);

// A resource handle, which names a resource (device/resources.h).
typedef struct {
  tr_object_t object;
  const char *device;
  const char *container;
  const char *name;
  const char *type_name;
  // An owned reference to the place where the resource is kept. The device that makes a handle sets it, so that using
  // the handle needs no lookup by name. NULL in a handle that came over the wire.
  tr_object_t *binding;
} tr_handle_t;

// Returns an unbound handle with copies of the strings, or NULL if there is no memory.
tr_handle_t *tr_handle_create(const char *device, const char *container, const char *name, const char *type_name);

// How deeply variants may nest. Much of the code that handles variants is recursive, so there has to be a limit.
enum { TR_MAX_VARIANT_DEPTH = 32 };

// A variant is a value that is made of tensors, such as a list or an optional.
typedef struct {
  tr_object_t object;
  const char *type_name;
  tr_str_t metadata;   // Its bytes are aligned for any integer.
  tr_tensor_t *items;  // Points into `storage`. Some items may be empty.
  int64_t count;
  tr_storage_t storage;
  int depth;                 // How many levels of variants tr_variant_set_item has nested in this one.
  tr_object_t *local_state;  // Optional and owned. A variant that has it cannot be sent to another task.
} tr_variant_t;

// Returns a variant with `count` empty items and copies of the strings, or NULL if there is no memory.
tr_variant_t *tr_variant_create(const char *type_name, tr_str_t metadata, int64_t count);

// Drops the items from `count` on, or adds empty items in amortized constant time each. The items may move.
tr_status_t tr_variant_resize(tr_variant_t *variant, tr_memory_t *memory, int64_t count);

// Moves `*item` into the variant. Fails, and leaves `*item` as it is, if that would nest variants too deeply.
tr_status_t tr_variant_set_item(tr_variant_t *variant, int64_t index, tr_tensor_t *item);

// Gives the variant at `index` of a writable tensor, for the caller to change. If anything else points to that variant,
// the element is first replaced by a copy.
tr_status_t tr_tensor_own_variant(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, tr_variant_t **out_variant);

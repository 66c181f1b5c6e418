// A tensor is a small value over a counted buffer. A zeroed one is empty: it has no dtype and owns nothing.
//
// Elements of 16 bytes or less in all live inside the value, so a pointer to them is good only while the value
// stays where it is. Elements of strings, resources and variants are pointers to counted objects; see elements.h.
// Functions with an `out_` tensor overwrite it without releasing it, and leave it empty when they fail.
#pragma once

#include "base/object.h"
#include "tensor/dtype.h"
#include "tensor/memory.h"
#include "tensor/shape.h"

enum { TR_INLINE_BYTES = 16, TR_INLINE_RANK = 4 };

enum {
  TR_TENSOR_BUFFERED = 1,    // The elements are at `data`, kept alive by `owner`.
  TR_TENSOR_LONG_SHAPE = 2,  // The dimensions are in `long_shape`.
  TR_TENSOR_LENT = 4,        // Its count on `owner` went to another tensor, which is written in place.
  TR_TENSOR_CONSTANT = 8,    // An input slot that outlives steps: releasing or moving it leaves it as it is.
  TR_TENSOR_REFERENCE = 16,  // It has no elements of its own; `owner` is a variable.
};

typedef struct {
  tr_object_t object;
  int64_t dims[];
} tr_long_shape_t;

typedef struct {
  int64_t count;  // Of elements.
  uint16_t dtype;
  uint16_t flags;
  int32_t rank;
  union {
    struct {
      void *data;
      tr_object_t *owner;
    };
    char inline_bytes[TR_INLINE_BYTES];
  };
  union {
    int64_t inline_dims[TR_INLINE_RANK];
    tr_long_shape_t *long_shape;
  };
} tr_tensor_t;

static inline bool tr_tensor_is_set(const tr_tensor_t *tensor) { return tensor->dtype != TR_NO_DTYPE; }

static inline void *tr_tensor_data(const tr_tensor_t *tensor) {
  return tensor->flags & TR_TENSOR_BUFFERED ? tensor->data : (void *)tensor->inline_bytes;
}

static inline const int64_t *tr_tensor_dims(const tr_tensor_t *tensor) {
  return tensor->flags & TR_TENSOR_LONG_SHAPE ? tensor->long_shape->dims : tensor->inline_dims;
}

static inline tr_shape_t tr_tensor_shape(const tr_tensor_t *tensor) {
  return (tr_shape_t){tensor->rank, tr_tensor_dims(tensor)};
}

static inline char *tr_tensor_element(const tr_tensor_t *tensor, int64_t index) {
  return (char *)tr_tensor_data(tensor) + (size_t)index * tr_dtype_size(tensor->dtype);
}

static inline size_t tr_tensor_bytes(const tr_tensor_t *tensor) {
  return (size_t)tensor->count * tr_dtype_size(tensor->dtype);
}

#define TR_TENSOR_SHAPE_TEXT(tensor) TR_SHAPE_TEXT(tr_tensor_shape(tensor))

// Plain elements start undefined; objects start null. `memory` may be NULL, for no budget.
tr_status_t tr_tensor_create(tr_memory_t *memory, tr_dtype_t dtype, tr_shape_t shape, tr_tensor_t *out_tensor);
tr_status_t tr_tensor_create_zeros(tr_memory_t *memory, tr_dtype_t dtype, tr_shape_t shape, tr_tensor_t *out_tensor);

// A scalar of a plain dtype, with the element at `value`.
tr_tensor_t tr_tensor_scalar(tr_dtype_t dtype, const void *value);

// A tensor over memory that `owner` keeps alive; its class's `destroy` is the release hook. Consumes `owner`.
tr_status_t tr_tensor_wrap(tr_object_t *owner, void *data, tr_dtype_t dtype, tr_shape_t shape, tr_tensor_t *out_tensor);

// Shares the elements of `source` from number `first` on, under `shape`. They must exist.
tr_status_t tr_tensor_view(const tr_tensor_t *source, int64_t first, tr_shape_t shape, tr_tensor_t *out_tensor);

// Copies the elements into a buffer of their own.
tr_status_t tr_tensor_clone(tr_memory_t *memory, const tr_tensor_t *source, tr_tensor_t *out_tensor);

// Gives the tensor another shape with as many elements. `shape` may point into the tensor. Not for a constant slot.
tr_status_t tr_tensor_reshape(tr_tensor_t *tensor, tr_shape_t shape);

// Makes `out_tensor` a second owner of the same elements.
TR_ALWAYS_INLINE void tr_tensor_share(const tr_tensor_t *source, tr_tensor_t *out_tensor) {
  uint16_t flags = source->flags;
  *out_tensor = *source;
  if (!flags) return;
  out_tensor->flags = flags & ~(TR_TENSOR_LENT | TR_TENSOR_CONSTANT);
  if (flags & TR_TENSOR_BUFFERED) tr_retain(source->owner);
  if (flags & TR_TENSOR_LONG_SHAPE) tr_retain(&source->long_shape->object);
}

// Leaves the tensor empty.
TR_ALWAYS_INLINE void tr_tensor_release(tr_tensor_t *tensor) {
  uint16_t flags = tensor->flags;
  if (flags) {
    if (flags & TR_TENSOR_CONSTANT) return;
    if ((flags & (TR_TENSOR_BUFFERED | TR_TENSOR_LENT)) == TR_TENSOR_BUFFERED) tr_release(tensor->owner);
    if (flags & TR_TENSOR_LONG_SHAPE) tr_release(&tensor->long_shape->object);
  }
  tensor->dtype = TR_NO_DTYPE;
  tensor->flags = 0;
}

#define TR_AUTO_TENSOR TR_CLEANUP(tr_tensor_release) tr_tensor_t

// Leaves `source` empty.
TR_ALWAYS_INLINE void tr_tensor_move(tr_tensor_t *source, tr_tensor_t *out_tensor) {
  if (source->flags & (TR_TENSOR_CONSTANT | TR_TENSOR_LENT)) {
    tr_tensor_share(source, out_tensor);
    tr_tensor_release(source);
    return;
  }
  *out_tensor = *source;
  source->dtype = TR_NO_DTYPE;
  source->flags = 0;
}

// Whether nobody else can see the elements, so that they may be overwritten.
static inline bool tr_tensor_is_writable(const tr_tensor_t *tensor) {
  if (tensor->flags & (TR_TENSOR_CONSTANT | TR_TENSOR_LENT | TR_TENSOR_REFERENCE)) return false;
  return !(tensor->flags & TR_TENSOR_BUFFERED) || tr_is_sole_owner(tensor->owner);
}

// Copies the elements if they are shared. Not for a constant slot.
tr_status_t tr_tensor_make_writable(tr_memory_t *memory, tr_tensor_t *tensor);

// Element `index` of a tensor of any integer dtype.
static inline int64_t tr_tensor_int(const tr_tensor_t *tensor, int64_t index) {
  const void *data = tr_tensor_data(tensor);
  switch (tensor->dtype) {
    case TR_INT32: return ((const int32_t *)data)[index];
    case TR_UINT32: return ((const uint32_t *)data)[index];
    case TR_INT16: return ((const int16_t *)data)[index];
    case TR_UINT16: return ((const uint16_t *)data)[index];
    case TR_INT8: return ((const int8_t *)data)[index];
    case TR_BOOL:
    case TR_UINT8: return ((const uint8_t *)data)[index];
    default: return ((const int64_t *)data)[index];
  }
}

// Element `index` of a tensor of any real dtype.
double tr_tensor_real(const tr_tensor_t *tensor, int64_t index);

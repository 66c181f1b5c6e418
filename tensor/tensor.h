// A tensor is a small struct that refers to a reference-counted buffer of elements. A zeroed tensor is "empty": it has
// no dtype and owns nothing.
//
// If plain elements take at most 16 bytes in total, they are stored inside the struct instead. A pointer to the
// elements is therefore valid only while the struct stays where it is. The elements of string, resource and variant
// tensors are not plain: they are pointers to reference-counted objects (tensor/elements.h).
//
// A function with an `out_` tensor overwrites that tensor without releasing it, and leaves it empty on failure.
#pragma once

#include "base/object.h"
#include "tensor/dtype.h"
#include "tensor/memory.h"
#include "tensor/shape.h"

enum { TR_INLINE_BYTES = 16, TR_INLINE_RANK = 4 };

enum {
  TR_TENSOR_BUFFERED = 1,    // The elements are at `data`, and `owner` keeps them alive.
  TR_TENSOR_LONG_SHAPE = 2,  // The dimensions are in `long_shape`.
  // The tensor's reference to `owner` has gone to another tensor, which a kernel is writing in place. The elements can
  // still be read, and releasing this tensor does not release them.
  TR_TENSOR_LENT = 4,
  // The tensor is a constant input that is reused by every step. Releasing it or moving from it leaves it unchanged.
  TR_TENSOR_CONSTANT = 8,
  // The tensor is the value of a reference edge. It has no elements of its own, and `owner` is a variable.
  TR_TENSOR_REFERENCE = 16,
};

// The dimensions of a tensor whose rank is above TR_INLINE_RANK.
typedef struct {
  tr_object_t object;
  int64_t dims[];
} tr_long_shape_t;

typedef struct {
  int64_t count;  // The number of elements.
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

// Makes a tensor. Plain elements start undefined, and pointers to objects start as NULL. The buffer counts against the
// budget of `memory`, unless that is NULL.
tr_status_t tr_tensor_create(tr_memory_t *memory, tr_dtype_t dtype, tr_shape_t shape, tr_tensor_t *out_tensor);

tr_status_t tr_tensor_create_zeros(tr_memory_t *memory, tr_dtype_t dtype, tr_shape_t shape, tr_tensor_t *out_tensor);

// Returns a scalar of a plain dtype, whose element is copied from `value`.
tr_tensor_t tr_tensor_scalar(tr_dtype_t dtype, const void *value);

// Makes a tensor over existing memory that `owner` keeps alive, and consumes `owner`. The `destroy` function of the
// owner's class is called when no tensor uses the memory any more.
tr_status_t tr_tensor_wrap(tr_object_t *owner, void *data, tr_dtype_t dtype, tr_shape_t shape, tr_tensor_t *out_tensor);

// Makes a tensor of `shape` that shares the elements of `source`, starting at element `first`. `source` must have
// enough elements.
tr_status_t tr_tensor_view(const tr_tensor_t *source, int64_t first, tr_shape_t shape, tr_tensor_t *out_tensor);

// Makes a tensor with a copy of the elements of `source`.
tr_status_t tr_tensor_clone(tr_memory_t *memory, const tr_tensor_t *source, tr_tensor_t *out_tensor);

// Gives the tensor another shape with the same number of elements. `shape` may point into the tensor itself. The tensor
// must not have TR_TENSOR_CONSTANT.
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

// Drops the tensor's references and leaves it empty. Does nothing if it has TR_TENSOR_CONSTANT.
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

// Transfers the value to `out_tensor`, and leaves `source` empty unless it has TR_TENSOR_CONSTANT.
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

// Whether the elements may be overwritten, because no other tensor can see them.
static inline bool tr_tensor_is_writable(const tr_tensor_t *tensor) {
  if (tensor->flags & (TR_TENSOR_CONSTANT | TR_TENSOR_LENT | TR_TENSOR_REFERENCE)) return false;
  return !(tensor->flags & TR_TENSOR_BUFFERED) || tr_is_sole_owner(tensor->owner);
}

// Gives the tensor its own copy of the elements if they are shared. The tensor must not have TR_TENSOR_CONSTANT.
tr_status_t tr_tensor_make_writable(tr_memory_t *memory, tr_tensor_t *tensor);

// Returns element `index` of a tensor of any integer dtype or of bool.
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

// Returns element `index` of a tensor of any floating-point or integer dtype.
double tr_tensor_real(const tr_tensor_t *tensor, int64_t index);

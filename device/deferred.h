// A deferred tensor has a dtype and a shape, but its elements are still in a checkpoint, in a table or on another task.
// Whoever needs them reads them straight to where they belong, such as into a variable, so they are never in memory
// twice.
//
// Only code that asks tr_deferred_of can take such a tensor, apart from nodes that just pass it on. In a graph,
// graph/passes/checkpoints.h sees to that. Its elements are plain, and tr_tensor_data is NULL.
#pragma once

#include "device/device.h"
#include "device/group_lock.h"
#include "tensor/tensor.h"

// A smaller tensor is not worth deferring.
enum { TR_MIN_DEFERRED_BYTES = 64 << 10 };

// One read, which overwrites the elements of `target` with those from `first` on.
typedef struct {
  int64_t first;
  tr_tensor_t *target;
  const tr_cancel_t *cancel;  // Optional.
  bool has_written;           // Set once `target` may have changed.
} tr_deferred_read_t;

// The owner of a deferred tensor. Its maker puts further fields behind this, and allocates it with tr_alloc.
typedef struct tr_deferred {
  tr_object_t object;
  tr_status_t (*read)(struct tr_deferred *deferred, tr_deferred_read_t *read);  // Needs a blocking stream.
  void (*deinit)(struct tr_deferred *deferred);                                 // Optional.
  // Optional. A lock that the reader must hold exclusively if the elements come from another task's blocking streams.
  tr_group_lock_t *turn;
  bool is_in_memory;  // Then `read` needs no blocking stream.

  tr_mutex_t mutex;    // Guards `loaded`.
  tr_tensor_t loaded;  // All the elements, once tr_deferred_load has read them.
} tr_deferred_t;

// Consumes `deferred`, whose `object`, `mutex` and `loaded` are still zeroed.
tr_status_t tr_deferred_wrap(tr_deferred_t *deferred, tr_dtype_t dtype, tr_shape_t shape, tr_tensor_t *out_tensor);

extern const tr_class_t tr_deferred_class;

// Returns NULL for an ordinary tensor.
static inline tr_deferred_t *tr_deferred_of(const tr_tensor_t *tensor) {
  bool is_deferred = tensor->flags & TR_TENSOR_BUFFERED && !tensor->data && tensor->owner->type == &tr_deferred_class;
  return is_deferred ? (tr_deferred_t *)tensor->owner : NULL;
}

// Returns whether `tensor` is an ordinary one now. It becomes one if its elements have been loaded before.
bool tr_deferred_try_resolve(tr_tensor_t *tensor);

// Makes `tensor` an ordinary one, if it is not. This needs a blocking stream.
tr_status_t tr_deferred_load(tr_tensor_t *tensor, tr_memory_t *memory, const tr_cancel_t *cancel);

// The head of everything that is shared by counting references. Thread-safe.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

typedef struct tr_object tr_object_t;

// The address of a class identifies the type of its objects.
typedef struct {
  const char *name;
  void (*destroy)(tr_object_t *object);
} tr_class_t;

struct tr_object {
  atomic_size_t references;
  const tr_class_t *type;
};

static inline void tr_object_init(tr_object_t *object, const tr_class_t *type) {
  atomic_init(&object->references, 1);
  object->type = type;
}

// Relaxed: the caller's own reference already keeps the object alive.
static inline tr_object_t *tr_retain(tr_object_t *object) {
  if (object) atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed);
  return object;
}

// For tables that do not own their entries: fails if the object is already on its way to `destroy`.
static inline bool tr_try_retain(tr_object_t *object) {
  size_t count = atomic_load(&object->references);
  while (count && !atomic_compare_exchange_weak(&object->references, &count, count + 1)) continue;
  return count > 0;
}

// Acquire and release: whoever destroys the object sees what all other owners wrote.
static inline void tr_release(tr_object_t *object) {
  if (object && atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1) {
    object->type->destroy(object);
  }
}

// Acquire: a sole owner may go on to write what the former owners read.
static inline bool tr_is_sole_owner(const tr_object_t *object) {
  return atomic_load_explicit(&object->references, memory_order_acquire) == 1;
}

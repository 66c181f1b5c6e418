// Reference counting. A struct that is shared by counting references has a tr_object_t as its first member.
// Thread-safe.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

typedef struct tr_object tr_object_t;

// Describes one type of object. Two objects have the same type if they point to the same class.
typedef struct {
  const char *name;
  void (*destroy)(tr_object_t *object);
} tr_class_t;

struct tr_object {
  atomic_size_t references;
  const tr_class_t *type;
};

// The new object has one reference, which belongs to the caller.
static inline void tr_object_init(tr_object_t *object, const tr_class_t *type) {
  atomic_init(&object->references, 1);
  object->type = type;
}

// Adds a reference and returns `object`, which may be NULL. A relaxed increment is enough, because the caller's own
// reference already keeps the object alive.
static inline tr_object_t *tr_retain(tr_object_t *object) {
  if (object) atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed);
  return object;
}

// Adds a reference, unless the count has already reached zero and the object is about to be destroyed. This is for
// tables that point to objects without owning them.
static inline bool tr_try_retain(tr_object_t *object) {
  size_t count = atomic_load(&object->references);
  while (count && !atomic_compare_exchange_weak(&object->references, &count, count + 1)) continue;
  return count > 0;
}

// Drops a reference, and destroys the object if it was the last. `object` may be NULL. The decrement both acquires and
// releases, so that the thread that destroys the object sees what all other owners wrote.
static inline void tr_release(tr_object_t *object) {
  if (object && atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1) {
    object->type->destroy(object);
  }
}

// Whether the caller has the only reference. The load acquires, so that the caller may then overwrite what former
// owners read.
static inline bool tr_is_sole_owner(const tr_object_t *object) {
  return atomic_load_explicit(&object->references, memory_order_acquire) == 1;
}

#include "api/wrapped_memory.h"

#include "base/alloc.h"
#include "base/sync.h"

static tr_mutex_t mutex;                          // Guards changes to `lingering` and its links.
static _Atomic(tr_wrapped_memory_t *) lingering;  // Read without the mutex only as a hint.

static void destroy(tr_object_t *object) {
  tr_wrapped_memory_t *memory = (tr_wrapped_memory_t *)object;
  if (memory->release) memory->release(memory->context);
  tr_free(memory);
}

tr_wrapped_memory_t *tr_wrapped_memory_create(void) {
  static const tr_class_t type = {"wrapped memory", destroy};
  tr_wrapped_memory_t *memory = TR_NEW(tr_wrapped_memory_t);
  if (memory) tr_object_init(&memory->object, &type);
  return memory;
}

void tr_wrapped_memory_release(tr_wrapped_memory_t *memory) {
  if (!memory || tr_is_sole_owner(&memory->object)) {
    tr_release((tr_object_t *)memory);
    return;
  }
  tr_lock(&mutex);
  memory->next = lingering;
  lingering = memory;
  tr_unlock(&mutex);
}

void tr_wrapped_memory_sweep(void) {
  if (!atomic_load_explicit(&lingering, memory_order_relaxed)) return;
  tr_lock(&mutex);
  tr_wrapped_memory_t *memory = atomic_exchange(&lingering, NULL);
  tr_unlock(&mutex);
  for (tr_wrapped_memory_t *next; memory; memory = next) {
    next = memory->next;
    tr_wrapped_memory_release(memory);
  }
}

// The memory of a growing array, counted against the memory budget. A zeroed storage is empty.
#pragma once

#include <stdint.h>

#include "tensor/memory.h"

typedef struct {
  tr_object_t *buffer;
  void *items;
  int64_t capacity;
} tr_storage_t;

static inline void tr_storage_deinit(tr_storage_t *storage) {
  tr_release(storage->buffer);
  *storage = (tr_storage_t){0};
}

// Makes room for `count` items. If the storage has to grow, its capacity at least doubles, the items move, and the new
// items are zeroed. `memory` may be NULL.
tr_status_t tr_storage_reserve(tr_storage_t *storage, tr_memory_t *memory, int64_t count, size_t item_size);

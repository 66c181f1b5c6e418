// Room for a growing array that counts against the memory budget. Start from a zeroed one.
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

// Makes room for `count` items, at least doubling the capacity if it has to grow. The items may move; new ones are
// zeroed. `memory` may be NULL.
tr_status_t tr_storage_reserve(tr_storage_t *storage, tr_memory_t *memory, int64_t count, size_t item_size);

// Remembers the last so many ids. Not thread-safe.
#pragma once

#include <stdbool.h>

#include "base/table.h"

// Start from a zeroed one with a capacity. It takes no memory until it is used.
typedef struct {
  size_t capacity;
  size_t added;
  tr_entry_t *entries;
  tr_table_t table;
} tr_recent_t;

void tr_recent_deinit(tr_recent_t *recent);

// Returns false if `id` is there already. Without memory, it remembers nothing.
bool tr_recent_add(tr_recent_t *recent, uint64_t id);

static inline bool tr_recent_has(const tr_recent_t *recent, uint64_t id) { return tr_table_find(&recent->table, id); }

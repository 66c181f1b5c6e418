// A set that remembers a fixed number of the most recently added ids. Not thread-safe.
#pragma once

#include <stdbool.h>

#include "base/table.h"

// Set `capacity` and zero the other fields. The set allocates nothing until the first id is added.
typedef struct {
  size_t capacity;
  size_t added;
  tr_entry_t *entries;
  tr_table_t table;
} tr_recent_t;

void tr_recent_deinit(tr_recent_t *recent);

// Adds `id`, and forgets the oldest id if the set is full. Returns false if `id` is there already. If there is no
// memory, this returns true and remembers nothing.
bool tr_recent_add(tr_recent_t *recent, uint64_t id);

static inline bool tr_recent_has(const tr_recent_t *recent, uint64_t id) { return tr_table_find(&recent->table, id); }

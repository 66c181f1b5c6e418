// An intrusive hash table. Start from a zeroed one. Inserting cannot fail: without memory, chains just get longer.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct tr_entry {
  struct tr_entry *next;
  uint64_t hash;
} tr_entry_t;

typedef struct {
  tr_entry_t **buckets;  // NULL while `only_bucket` is in use.
  tr_entry_t *only_bucket;
  size_t mask;
  size_t count;
} tr_table_t;

void tr_table_deinit(tr_table_t *table);
void tr_table_insert(tr_table_t *table, tr_entry_t *entry, uint64_t hash);
void tr_table_remove(tr_table_t *table, tr_entry_t *entry);

// The entries that have `hash`, in no particular order. The caller compares the keys, unless the hash is the key.
tr_entry_t *tr_table_find(const tr_table_t *table, uint64_t hash);
tr_entry_t *tr_table_find_next(const tr_entry_t *entry);

// Walks all entries: NULL gives the first. Fetch the next entry before removing the current one.
tr_entry_t *tr_table_next(const tr_table_t *table, const tr_entry_t *entry);

// An intrusive hash table. A zeroed table is empty. Inserting cannot fail: if there is no memory for more buckets, the
// chains just get longer.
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

// Frees the buckets. The entries belong to the caller.
void tr_table_deinit(tr_table_t *table);

void tr_table_insert(tr_table_t *table, tr_entry_t *entry, uint64_t hash);
void tr_table_remove(tr_table_t *table, tr_entry_t *entry);

// tr_table_find returns an entry that has `hash`, and tr_table_find_next returns the next entry with the same hash, in
// no particular order. Both return NULL if there is none. The caller compares the keys, unless the hash is the whole
// key.
tr_entry_t *tr_table_find(const tr_table_t *table, uint64_t hash);
tr_entry_t *tr_table_find_next(const tr_entry_t *entry);

// Iterates over all entries. Returns the entry after `entry`, or the first one if `entry` is NULL, or NULL at the end.
// To remove entries on the way, get the next entry before removing the current one.
tr_entry_t *tr_table_next(const tr_table_t *table, const tr_entry_t *entry);

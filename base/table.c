#include "base/table.h"

#include "base/alloc.h"

enum { MIN_BUCKETS = 32, MAX_CHAIN_WITHOUT_BUCKETS = 4 };

// The hash is mixed first, since hashes may be plain counters or may differ only in their high bits.
static size_t bucket_index(const tr_table_t *table, uint64_t hash) {
  return (size_t)(((hash ^ hash >> 32) * 0x9e3779b97f4a7c15) >> 32) & table->mask;
}

static tr_entry_t **bucket_at(const tr_table_t *table, size_t index) {
  return table->buckets ? &table->buckets[index] : (tr_entry_t **)&table->only_bucket;
}

static void push(tr_table_t *table, tr_entry_t *entry) {
  tr_entry_t **bucket = bucket_at(table, bucket_index(table, entry->hash));
  entry->next = *bucket;
  *bucket = entry;
}

static void grow(tr_table_t *table) {
  size_t size = TR_MAX(MIN_BUCKETS, (table->mask + 1) * 4);
  tr_table_t larger = {.buckets = tr_alloc_array(size, sizeof(tr_entry_t *)), .mask = size - 1, .count = table->count};
  if (!larger.buckets) return;
  for (tr_entry_t *entry = tr_table_next(table, NULL), *next; entry; entry = next) {
    next = tr_table_next(table, entry);
    push(&larger, entry);
  }
  tr_free(table->buckets);
  *table = larger;
}

void tr_table_deinit(tr_table_t *table) {
  tr_free(table->buckets);
  *table = (tr_table_t){0};
}

void tr_table_insert(tr_table_t *table, tr_entry_t *entry, uint64_t hash) {
  if (table->count > table->mask + MAX_CHAIN_WITHOUT_BUCKETS) grow(table);
  entry->hash = hash;
  push(table, entry);
  table->count++;
}

void tr_table_remove(tr_table_t *table, tr_entry_t *entry) {
  tr_entry_t **link = bucket_at(table, bucket_index(table, entry->hash));
  while (*link != entry) link = &(*link)->next;
  *link = entry->next;
  table->count--;
}

static tr_entry_t *first_with_hash(tr_entry_t *entry, uint64_t hash) {
  while (entry && entry->hash != hash) entry = entry->next;
  return entry;
}

tr_entry_t *tr_table_find(const tr_table_t *table, uint64_t hash) {
  return first_with_hash(*bucket_at(table, bucket_index(table, hash)), hash);
}

tr_entry_t *tr_table_find_next(const tr_entry_t *entry) { return first_with_hash(entry->next, entry->hash); }

tr_entry_t *tr_table_next(const tr_table_t *table, const tr_entry_t *entry) {
  if (entry && entry->next) return entry->next;
  for (size_t i = entry ? bucket_index(table, entry->hash) + 1 : 0; i <= table->mask; i++) {
    if (*bucket_at(table, i)) return *bucket_at(table, i);
  }
  return NULL;
}

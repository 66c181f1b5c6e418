#include "base/recent.h"

#include "base/alloc.h"

void tr_recent_deinit(tr_recent_t *recent) {
  tr_table_deinit(&recent->table);
  tr_free(recent->entries);
}

bool tr_recent_add(tr_recent_t *recent, uint64_t id) {
  if (tr_recent_has(recent, id)) return false;
  if (!recent->entries) recent->entries = tr_alloc(recent->capacity * sizeof(tr_entry_t));
  if (!recent->entries) return true;
  tr_entry_t *entry = &recent->entries[recent->added % recent->capacity];
  if (recent->added++ >= recent->capacity) tr_table_remove(&recent->table, entry);
  tr_table_insert(&recent->table, entry, id);
  return true;
}

#include "base/index.h"

typedef struct tr_index_slot {
  tr_str_t key;  // Null data marks a free slot.
  uint32_t hash;
  int32_t value;
} slot_t;

static slot_t *probe(const tr_index_t *index, tr_str_t key, uint32_t hash) {
  for (size_t i = hash;; i++) {
    slot_t *slot = &index->slots[i & index->mask];
    if (!slot->key.data || (slot->hash == hash && tr_str_equal(slot->key, key))) return slot;
  }
}

static void grow(tr_index_t *index, tr_arena_t *arena) {
  size_t size = index->slots ? (index->mask + 1) * 2 : 16;
  tr_index_t larger = {TR_ARENA_NEW(arena, slot_t, size), size - 1, index->count};
  for (size_t i = 0; index->slots && i <= index->mask; i++) {
    const slot_t *slot = &index->slots[i];
    if (slot->key.data) *probe(&larger, slot->key, slot->hash) = *slot;
  }
  *index = larger;
}

int32_t tr_index_get(const tr_index_t *index, tr_str_t key) {
  if (!index->slots) return -1;
  const slot_t *slot = probe(index, key, (uint32_t)tr_str_hash(key));
  return slot->key.data ? slot->value : -1;
}

static int32_t add(tr_index_t *index, tr_arena_t *arena, tr_str_t key, int32_t value, bool copy_key) {
  if (index->count * 4 >= index->mask * 3) grow(index, arena);
  uint32_t hash = (uint32_t)tr_str_hash(key);
  slot_t *slot = probe(index, key, hash);
  if (slot->key.data) return slot->value;
  if (copy_key || !key.data) key.data = tr_arena_copy(arena, key.data, key.data ? key.size : 0);
  *slot = (slot_t){key, hash, value};
  index->count++;
  return value;
}

int32_t tr_index_add(tr_index_t *index, tr_arena_t *arena, tr_str_t key, int32_t value) {
  return add(index, arena, key, value, false);
}

int32_t tr_index_add_copy(tr_index_t *index, tr_arena_t *arena, tr_str_t key, int32_t value) {
  return add(index, arena, key, value, true);
}

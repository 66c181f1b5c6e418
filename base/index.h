// A hash map from byte strings to non-negative integers. It lives in a guarded arena. A zeroed index is empty.
#pragma once

#include "base/arena.h"

typedef struct {
  struct tr_index_slot *slots;
  size_t mask;
  size_t count;
} tr_index_t;

// Returns the value of `key`, or -1 if the key is absent.
int32_t tr_index_get(const tr_index_t *index, tr_str_t key);

// Adds `key` with `value`, unless the key is there already. Returns the value that the key has afterwards. The index
// borrows the bytes of a key that it adds.
int32_t tr_index_add(tr_index_t *index, tr_arena_t *arena, tr_str_t key, int32_t value);

// Uses the bytes of a variable as a key. The variable must have no padding.
#define TR_KEY_OF(variable) ((tr_str_t){(const char *)&(variable), sizeof(variable)})

// Does what tr_index_add does, but copies the key into the arena if it is added.
int32_t tr_index_add_copy(tr_index_t *index, tr_arena_t *arena, tr_str_t key, int32_t value);

// A map from bytes to non-negative integers, in a guarded arena. Start from a zeroed one.
#pragma once

#include "base/arena.h"

typedef struct {
  struct tr_index_slot *slots;
  size_t mask;
  size_t count;
} tr_index_t;

// -1 if `key` is absent.
int32_t tr_index_get(const tr_index_t *index, tr_str_t key);

// Adds `key` with `value` unless it is there already, and returns the value that it has now.
// The index borrows the bytes of a key that it adds.
int32_t tr_index_add(tr_index_t *index, tr_arena_t *arena, tr_str_t key, int32_t value);

// Makes a key of a variable's bytes. The variable must have no padding.
#define TR_KEY_OF(variable) ((tr_str_t){(const char *)&(variable), sizeof(variable)})

// As tr_index_add, for a key that does not outlive the call.
int32_t tr_index_add_copy(tr_index_t *index, tr_arena_t *arena, tr_str_t key, int32_t value);

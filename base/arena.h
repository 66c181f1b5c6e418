// Memory that is freed all at once. Start from a zeroed arena. Not thread-safe.
//
// Inside tr_arena_guard, allocating never returns NULL: a failure leaves the guarded function at once. So code
// that keeps all it owns in the arena, such as a graph pass, needs no checks and no clean-up.
#pragma once

#include <setjmp.h>

#include "base/status.h"
#include "base/str.h"

typedef struct {
  struct tr_arena_block *blocks;
  char *next;
  size_t remaining;
  size_t total_size;
  jmp_buf *on_failure;
} tr_arena_t;

void tr_arena_deinit(tr_arena_t *arena);
#define TR_AUTO_ARENA TR_CLEANUP(tr_arena_deinit) tr_arena_t

// Moves all the memory of `other` into `arena`.
void tr_arena_adopt(tr_arena_t *arena, tr_arena_t *other);

// Returns what `body` returns, or RESOURCE_EXHAUSTED if the arena ran out of memory under it.
tr_status_t tr_arena_guard(tr_arena_t *arena, tr_status_t (*body)(void *context), void *context);

void *tr_arena_alloc(tr_arena_t *arena, size_t size);                              // Not zeroed; 8-byte aligned.
void *tr_arena_alloc_array(tr_arena_t *arena, size_t count, size_t element_size);  // Zeroed.
void *tr_arena_copy(tr_arena_t *arena, const void *data, size_t size);
char *tr_arena_strdup(tr_arena_t *arena, tr_str_t text);
TR_PRINTF(2, 3) char *tr_arena_printf(tr_arena_t *arena, const char *format, ...);

#define TR_ARENA_NEW(arena, type, count) ((type *)tr_arena_alloc_array(arena, (size_t)(count), sizeof(type)))

// A growing array in a guarded arena. Start from a zeroed one. Pushing may move the items.
#define TR_VECTOR(type) \
  struct {              \
    type *items;        \
    int32_t count;      \
    int32_t capacity;   \
  }

#define TR_PUSH(arena, vector, ...)                                                                 \
  do {                                                                                              \
    if ((vector)->count >= (vector)->capacity) {                                                    \
      (vector)->items = tr_arena_grow(arena, (vector)->items, (vector)->count, &(vector)->capacity, \
                                      sizeof(__typeof__(*(vector)->items)));                        \
    }                                                                                               \
    (vector)->items[(vector)->count] = (__VA_ARGS__);                                               \
    (vector)->count++;                                                                              \
  } while (0)

typedef TR_VECTOR(int32_t) tr_ints_t;

void *tr_arena_grow(tr_arena_t *arena, const void *items, int32_t count, int32_t *out_capacity, size_t item_size);

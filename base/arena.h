// An arena gives out memory that is later freed all at once. A zeroed arena is ready for use. Not thread-safe.
//
// An arena is "guarded" while a function that was passed to tr_arena_guard is running. Allocating from a guarded arena
// never returns NULL: if there is no memory, it jumps out of that function with longjmp. Code that keeps everything it
// owns in the arena, such as a graph pass, therefore needs no checks and no clean-up. Allocating from an arena that is
// not guarded returns NULL on failure.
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

// Moves all the memory of `other` into `arena`, and leaves `other` empty.
void tr_arena_adopt(tr_arena_t *arena, tr_arena_t *other);

// Calls `body` with the arena guarded, and returns its result. Returns RESOURCE_EXHAUSTED if an allocation from the
// arena fails meanwhile. Guards may nest.
tr_status_t tr_arena_guard(tr_arena_t *arena, tr_status_t (*body)(void *context), void *context);

// Returns memory that is aligned to 8 bytes and is not zeroed.
void *tr_arena_alloc(tr_arena_t *arena, size_t size);

// Returns zeroed memory.
void *tr_arena_alloc_array(tr_arena_t *arena, size_t count, size_t element_size);

void *tr_arena_copy(tr_arena_t *arena, const void *data, size_t size);
char *tr_arena_strdup(tr_arena_t *arena, tr_str_t text);
TR_PRINTF(2, 3) char *tr_arena_printf(tr_arena_t *arena, const char *format, ...);

#define TR_ARENA_NEW(arena, type, count) ((type *)tr_arena_alloc_array(arena, (size_t)(count), sizeof(type)))

// A growing array in a guarded arena. A zeroed vector is empty. TR_PUSH appends an item, and may move all the items.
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

// Used by TR_PUSH. Returns a copy of the items with room for more.
void *tr_arena_grow(tr_arena_t *arena, const void *items, int32_t count, int32_t *out_capacity, size_t item_size);

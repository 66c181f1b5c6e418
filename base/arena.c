#include "base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

enum { MIN_BLOCK_SIZE = 2048, MAX_BLOCK_SIZE = 1 << 20, ALIGNMENT = 8 };

// Left between allocations, so that AddressSanitizer sees an access that strays from one into the next.
#ifdef __SANITIZE_ADDRESS__
enum { RED_ZONE_SIZE = 16 };
#else
enum { RED_ZONE_SIZE = 0 };
#endif

struct tr_arena_block {
  struct tr_arena_block *next;
  char data[];
};

void tr_arena_deinit(tr_arena_t *arena) {
  for (struct tr_arena_block *block = arena->blocks, *next; block; block = next) {
    next = block->next;
    tr_free(block);
  }
  *arena = (tr_arena_t){0};
}

void tr_arena_adopt(tr_arena_t *arena, tr_arena_t *other) {
  struct tr_arena_block **end = &other->blocks;
  while (*end) end = &(*end)->next;
  *end = arena->blocks;
  arena->blocks = other->blocks;
  arena->total_size += other->total_size;
  *other = (tr_arena_t){0};
}

tr_status_t tr_arena_guard(tr_arena_t *arena, tr_status_t (*body)(void *context), void *context) {
  jmp_buf on_failure;
  jmp_buf *outer = arena->on_failure;
  arena->on_failure = &on_failure;
  if (setjmp(on_failure)) {
    arena->on_failure = outer;
    return tr_out_of_memory();
  }
  tr_status_t status = body(context);
  arena->on_failure = outer;
  return status;
}

static void *fail(const tr_arena_t *arena) {
  if (arena->on_failure) longjmp(*arena->on_failure, 1);
  return NULL;
}

static void *add_block(tr_arena_t *arena, size_t size) {
  struct tr_arena_block *block = tr_alloc(sizeof *block + size);
  if (!block) return fail(arena);
  block->next = arena->blocks;
  arena->blocks = block;
  arena->total_size += size;
  return block->data;
}

void *tr_arena_alloc(tr_arena_t *arena, size_t size) {
  if (size > SIZE_MAX / 2) return fail(arena);
  size_t room = (size + RED_ZONE_SIZE + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
  if (room >= arena->remaining) {
    size_t block_size = TR_MIN(TR_MAX(arena->total_size, MIN_BLOCK_SIZE), MAX_BLOCK_SIZE);
    if (room > block_size / 4) return add_block(arena, size);
    char *data = add_block(arena, block_size);
    if (!data) return NULL;
    ASAN_POISON_MEMORY_REGION(data, block_size);
    arena->next = data;
    arena->remaining = block_size;
  }
  ASAN_UNPOISON_MEMORY_REGION(arena->next, size);
  arena->next += room;
  arena->remaining -= room;
  return arena->next - room;
}

void *tr_arena_alloc_array(tr_arena_t *arena, size_t count, size_t element_size) {
  size_t size;
  if (__builtin_mul_overflow(count, element_size, &size)) return fail(arena);
  void *data = tr_arena_alloc(arena, size);
  return data ? memset(data, 0, size) : NULL;
}

void *tr_arena_copy(tr_arena_t *arena, const void *data, size_t size) {
  void *copy = tr_arena_alloc(arena, size);
  return copy && size ? memcpy(copy, data, size) : copy;
}

char *tr_arena_strdup(tr_arena_t *arena, tr_str_t text) {
  char *copy = tr_arena_alloc(arena, text.size + 1);
  if (!copy) return NULL;
  if (text.size) memcpy(copy, text.data, text.size);
  copy[text.size] = '\0';
  return copy;
}

char *tr_arena_printf(tr_arena_t *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text = tr_arena_alloc(arena, size);
  if (!text) return NULL;
  va_start(arguments, format);
  vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return text;
}

void *tr_arena_grow(tr_arena_t *arena, const void *items, int32_t count, int32_t *out_capacity, size_t item_size) {
  if (count > INT32_MAX / 2) return fail(arena);
  int32_t capacity = TR_MAX(count * 2, 2);
  void *larger = tr_arena_alloc(arena, (size_t)capacity * item_size);
  if (count) memcpy(larger, items, (size_t)count * item_size);
  *out_capacity = capacity;
  return larger;
}

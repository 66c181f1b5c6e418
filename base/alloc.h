// The one allocator that all of Tryst uses. Every function that allocates returns NULL on failure.
#pragma once

#include <stddef.h>

#include "base/macros.h"

typedef struct {
  void *(*reallocate)(void *block, size_t size);  // As realloc; `size` is never zero.
  void (*free)(void *block);                      // Never given NULL.
} tr_allocator_t;

// Call before anything is allocated, or with an allocator that can free the previous one's blocks.
void tr_allocator_set(tr_allocator_t allocator);

void *tr_alloc(size_t size);
void *tr_alloc_array(size_t count, size_t element_size);  // Zeroed; fails if the size overflows.
void *tr_realloc(void *block, size_t size);
void tr_free(void *block);
char *tr_strdup(const char *text);
char *tr_strndup(const char *text, size_t size);

#define TR_NEW(type) ((type *)tr_alloc_array(1, sizeof(type)))

// Marks a local pointer whose block is freed when it leaves scope.
#define TR_AUTO_FREE TR_CLEANUP(tr_free_indirect)
static inline void tr_free_indirect(void *pointer_to_block) { tr_free(*(void **)pointer_to_block); }

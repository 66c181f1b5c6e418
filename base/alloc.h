// The one allocator that all of Tryst uses. Every function here that allocates returns NULL if there is no memory.
#pragma once

#include <stddef.h>

#include "base/macros.h"

typedef struct {
  void *(*reallocate)(void *block, size_t size);  // Behaves as realloc does. `size` is never zero.
  void (*free)(void *block);                      // `block` is never NULL.
} tr_allocator_t;

// Replaces the allocator. Call this before anything is allocated, unless the new allocator can free the old one's
// blocks.
void tr_allocator_set(tr_allocator_t allocator);

void *tr_alloc(size_t size);

// Returns zeroed memory. Also returns NULL if the total size overflows.
void *tr_alloc_array(size_t count, size_t element_size);

void *tr_realloc(void *block, size_t size);
void tr_free(void *block);
char *tr_strdup(const char *text);
char *tr_strndup(const char *text, size_t size);

#define TR_NEW(type) ((type *)tr_alloc_array(1, sizeof(type)))

// Marks a local pointer, so that its block is freed when the pointer leaves scope.
#define TR_AUTO_FREE TR_CLEANUP(tr_free_indirect)
static inline void tr_free_indirect(void *pointer_to_block) { tr_free(*(void **)pointer_to_block); }

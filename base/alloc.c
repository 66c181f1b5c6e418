#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

static tr_allocator_t current = {realloc, free};

void tr_allocator_set(tr_allocator_t allocator) { current = allocator; }

void *tr_realloc(void *block, size_t size) { return current.reallocate(block, size ? size : 1); }

void *tr_alloc(size_t size) { return tr_realloc(NULL, size); }

void *tr_alloc_array(size_t count, size_t element_size) {
  size_t size;
  if (__builtin_mul_overflow(count, element_size, &size)) return NULL;
  void *block = tr_alloc(size);
  return block ? memset(block, 0, size) : NULL;
}

void tr_free(void *block) {
  if (block) current.free(block);
}

char *tr_strndup(const char *text, size_t size) {
  char *copy = tr_alloc(size + 1);
  if (!copy) return NULL;
  if (size) memcpy(copy, text, size);
  copy[size] = '\0';
  return copy;
}

char *tr_strdup(const char *text) { return tr_strndup(text, strlen(text)); }

#include "tensor/storage.h"

#include <string.h>

tr_status_t tr_storage_reserve(tr_storage_t *storage, tr_memory_t *memory, int64_t count, size_t item_size) {
  if (count <= storage->capacity) return TR_OK;
  tr_storage_t grown = {.capacity = TR_MAX(count, 2 * storage->capacity)};
  size_t size;
  if (__builtin_mul_overflow(grown.capacity, item_size, &size)) return tr_out_of_memory();
  TR_TRY(tr_buffer_create(memory, size, false, &grown.buffer, &grown.items));
  size_t kept = (size_t)storage->capacity * item_size;
  if (kept) memcpy(grown.items, storage->items, kept);
  memset((char *)grown.items + kept, 0, size - kept);
  tr_release(storage->buffer);
  *storage = grown;
  return TR_OK;
}

// An overlay holds the changed rows of a tensor whose buffer must stay as it is, because a save or a send shares it. A
// row is a slice along the first dimension. Not thread-safe, but any number of threads may look rows up at once.
#pragma once

#include "base/table.h"
#include "tensor/tensor.h"

typedef struct {
  const char *base;  // The shared buffer.
  const tr_object_t *base_owner;
  size_t row_bytes;
  tr_table_t rows;      // An entry's hash is its row's number.
  tr_memory_t *memory;  // The rows count against its budget.
  size_t save_copies;   // The bytes of the rows that were added while a save held the base.
} tr_overlay_t;

// `base` has plain elements and at least one row, and must outlive the overlay. Returns NULL if there is no memory.
tr_overlay_t *tr_overlay_create(tr_memory_t *memory, const tr_tensor_t *base);
void tr_overlay_destroy(tr_overlay_t *overlay);

// The memory that this many rows take in an overlay.
double tr_overlay_bytes(size_t row_bytes, int64_t row_count);

// Copies the row that `address` lies in into the overlay, unless it is there already.
tr_status_t tr_overlay_add(tr_overlay_t *overlay, const char *address);

char *tr_overlay_look_up(const tr_overlay_t *overlay, const char *address);

// Given an address in the base, returns where those bytes are now, up to the end of their row. `overlay` may be NULL.
TR_ALWAYS_INLINE char *tr_overlay_resolve(const tr_overlay_t *overlay, const char *address) {
  return TR_UNLIKELY(overlay) ? tr_overlay_look_up(overlay, address) : (char *)address;
}

// Writes the changed rows into `data`, which is the base or a copy of it.
void tr_overlay_fold(const tr_overlay_t *overlay, char *data);

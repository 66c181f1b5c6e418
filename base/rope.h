// A message for the network in pieces, so that large runs of bytes are not copied on the way out or in.
#pragma once

#include "base/buf.h"
#include "base/object.h"

// A run of bytes that stays where it is, and belongs at `offset` among the rope's own bytes.
typedef struct {
  size_t offset;
  tr_str_t bytes;
  tr_object_t *owner;
} tr_splice_t;

// Start from a zeroed one. Running out of memory is sticky, as in tr_buf_t.
typedef struct {
  tr_buf_t own;
  tr_buf_t splices;  // Of tr_splice_t.
  size_t spliced_size;
} tr_rope_t;

void tr_rope_deinit(tr_rope_t *rope);

// Appends bytes that `owner` keeps alive, by reference if that is worth it. With no owner they are copied.
void tr_rope_append(tr_rope_t *rope, tr_str_t bytes, tr_object_t *owner);

static inline size_t tr_rope_size(const tr_rope_t *rope) { return rope->own.size + rope->spliced_size; }
static inline bool tr_rope_has_failed(const tr_rope_t *rope) { return rope->own.failed || rope->splices.failed; }

// Reads across pieces that it borrows. A copy of a reader is an independent one.
typedef struct {
  tr_str_t current;
  const tr_str_t *later;
  size_t remaining;
} tr_reader_t;

// Each returns false, having read an unknown amount, if the bytes run out. `out_bytes` may be NULL, to skip.
bool tr_reader_read(tr_reader_t *reader, void *out_bytes, size_t size);

// Moves the next `size` bytes to a reader of their own.
bool tr_reader_split(tr_reader_t *reader, uint64_t size, tr_reader_t *out_part);

// All the remaining bytes in one piece, which lies in `storage` if they were in several.
tr_status_t tr_reader_flatten(tr_reader_t reader, tr_buf_t *storage, tr_str_t *out_bytes);

// Network messages that consist of several pieces of memory, so that large runs of bytes need not be copied. A rope
// builds an outgoing message, and a reader takes an incoming one apart.
#pragma once

#include "base/buf.h"
#include "base/object.h"

// A run of bytes that a rope refers to instead of copying it.
typedef struct {
  size_t offset;  // Where these bytes belong among the rope's `own` bytes.
  tr_str_t bytes;
  tr_object_t *owner;  // A reference that keeps the bytes alive.
} tr_splice_t;

// A message that is made of copied bytes, with splices inserted among them. A zeroed rope is empty. Like a tr_buf_t, it
// stays failed once an allocation has failed.
typedef struct {
  tr_buf_t own;         // The copied bytes. Callers may append to it directly.
  tr_buf_t splices;     // An array of tr_splice_t, in order.
  size_t spliced_size;  // The total size of the bytes in `splices`.
} tr_rope_t;

void tr_rope_deinit(tr_rope_t *rope);

// Appends bytes that `owner` keeps alive. If there are enough of them to be worth a splice, the rope retains `owner`
// and refers to them. Otherwise, or if `owner` is NULL, it copies them.
void tr_rope_append(tr_rope_t *rope, tr_str_t bytes, tr_object_t *owner);

static inline size_t tr_rope_size(const tr_rope_t *rope) { return rope->own.size + rope->spliced_size; }
static inline bool tr_rope_has_failed(const tr_rope_t *rope) { return rope->own.failed || rope->splices.failed; }

// A position in a sequence of borrowed pieces. Copying the struct gives an independent reader at the same position.
typedef struct {
  tr_str_t current;       // The unread part of the current piece. It may extend beyond `remaining`.
  const tr_str_t *later;  // The pieces that follow.
  size_t remaining;       // The number of bytes left to read, over all pieces.
} tr_reader_t;

// Copies the next `size` bytes to `out_bytes`, or skips them if that is NULL. Returns false, and reads nothing, if
// fewer bytes are left.
bool tr_reader_read(tr_reader_t *reader, void *out_bytes, size_t size);

// Skips the next `size` bytes, and makes `out_part` a reader of just those. Returns false if fewer bytes are left.
bool tr_reader_split(tr_reader_t *reader, uint64_t size, tr_reader_t *out_part);

// Gives all the remaining bytes in one piece. They are copied into `storage` only if they lie in several pieces.
tr_status_t tr_reader_flatten(tr_reader_t reader, tr_buf_t *storage, tr_str_t *out_bytes);

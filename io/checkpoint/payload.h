// Reads the bytes of one tensor in a checkpoint's data file. io/checkpoint/encoder.h writes them.
//
// Elements of a plain dtype are stored as they lie in memory. A string tensor is stored as the lengths of all its
// strings, then a checksum, then the bytes of all its strings. Each element of a variant tensor is stored as a length,
// a message and a checksum. Lengths are stored as varints, but the checksums are computed over their fixed-width form.
#pragma once

#include "io/checkpoint/catalog.h"
#include "io/files/crc.h"

static inline uint32_t tr_payload_checksum_length(uint32_t crc, tr_dtype_t dtype, uint64_t length) {
  return tr_crc_extend(crc, &length, dtype == TR_STRING && length <= UINT32_MAX ? 4 : 8);
}

// The bytes of a data file that follow those that were read last. A zeroed one is empty.
typedef struct {
  uint64_t offset;
  tr_buf_t bytes;
} tr_read_ahead_t;

// Reads a tensor's elements in order. Start from a zeroed one. The fields are private to payload.c.
typedef struct {
  const tr_files_t *files;
  const tr_file_t *file;
  const tr_bundle_entry_t *entry;
  tr_read_ahead_t *ahead;
  tr_read_ahead_t own_ahead;
  uint64_t offset;  // Of the next byte.
  int64_t elements_left;
  uint32_t crc;
  tr_buf_t lengths;  // Of the strings, as varints.
  tr_str_t lengths_left;
} tr_payload_t;

// Checks that an entry lies within its file, and has a size that suits `shape`.
tr_status_t tr_payload_check_size(const tr_file_t *file, const tr_bundle_entry_t *entry, tr_shape_t shape);

// Borrows its arguments. `shape` is the entry's shape, which the caller has checked. `ahead` is optional, for a caller
// that reads many small tensors in a row.
tr_status_t tr_payload_open(const tr_files_t *files, const tr_file_t *file, tr_read_ahead_t *ahead,
                            const tr_bundle_entry_t *entry, tr_shape_t shape, tr_payload_t *out_payload);
void tr_payload_close(tr_payload_t *payload);

// Returns how many of the next elements take about `size` bytes of memory. That is at least one, unless none is left.
int64_t tr_payload_count(const tr_payload_t *payload, size_t size);

// Overwrites the elements of `tensor`, which has the entry's dtype, with as many of the next ones. The checksum is
// checked when the last element has been read.
tr_status_t tr_payload_next(tr_payload_t *payload, tr_tensor_t *tensor);

// Reads a whole tensor. The other arguments are those of tr_payload_open.
tr_status_t tr_payload_read(const tr_files_t *files, const tr_file_t *file, tr_read_ahead_t *ahead,
                            const tr_bundle_entry_t *entry, tr_shape_t shape, tr_tensor_t *out_tensor);

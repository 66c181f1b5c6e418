// The bytes of one tensor in a data file.
//
// Plain elements lie as they do in memory. Strings are all their lengths, a checksum, and all their bytes. Variants
// are each a length, a message and a checksum. Lengths are stored as varints but checksummed at a fixed width.
#pragma once

#include "io/checkpoint/catalog.h"

// Appends the tensor, and sets the `size` and `crc32c` of `entry`.
tr_status_t tr_payload_write(const tr_files_t *files, tr_temp_file_t *temp, const tr_tensor_t *tensor,
                             tr_bundle_entry_t *entry);

// `shape` is the entry's, and has been checked.
tr_status_t tr_payload_read(const tr_files_t *files, const tr_file_t *file, const tr_bundle_entry_t *entry,
                            tr_shape_t shape, tr_tensor_t *out_tensor);

// A large tensor of plain elements, or a slice of one, that has been found in a checkpoint's data files. It keeps those
// files open, so it outlives its reader, and a save that replaces a local checkpoint does not affect it.
//
// Its elements are read in blocks, on several threads, straight to where they belong. A checkpoint has one checksum for
// all of a tensor. So a scan first reads every block, and notes a checksum for each. Later reads are checked against
// those.
#pragma once

#include "base/streams.h"
#include "io/checkpoint/bundle.h"

typedef struct tr_stored tr_stored_t;

// The arguments are those of tr_bundle_read. Gives NULL if the whole tensor is smaller than `min_size` bytes, or is of
// a kind that only tr_bundle_read can read. Destroy `*out_stored` whatever the result.
tr_status_t tr_bundle_locate(tr_bundle_reader_t *reader, tr_str_t name, tr_str_t slice, tr_dtype_t dtype,
                             size_t min_size, tr_stored_t **out_stored);

void tr_stored_destroy(tr_stored_t *stored);

tr_shape_t tr_stored_shape(const tr_stored_t *stored);

// Reads and verifies `count` tensors, of which any may be NULL. Where `targets` has a tensor that is set, which must
// have the stored dtype and shape, that gets the elements. The calling thread is helped by `streams`, which must be
// blocking ones.
tr_status_t tr_stored_scan(tr_stored_t *const *stored, tr_tensor_t *targets, int count, tr_streams_t *streams,
                           const tr_cancel_t *cancel);

// Overwrites the elements of `target` with those from `first` on, after a scan has succeeded. `cancel` is optional.
// `*out_has_written` says whether `target` may have changed, which matters after a failure. Thread-safe.
tr_status_t tr_stored_read(const tr_stored_t *stored, int64_t first, tr_tensor_t *target, tr_streams_t *streams,
                           const tr_cancel_t *cancel, bool *out_has_written);

// Reads and writes TensorFlow's checkpoints, which it calls tensor bundles. A checkpoint consists of the file
// PREFIX.index, which says where each tensor is, and of data files such as PREFIX.data-00000-of-00002, which hold the
// tensors' bytes. A tensor may be stored in slices. A damaged checkpoint always gives DATA_LOSS.
//
// Checkpoints of the older format, V1, can be read in the same way.
#pragma once

#include "io/checkpoint/slice.h"
#include "io/files/files.h"

typedef struct {
  tr_str_t name;
  tr_str_t slice;  // In the form that tr_slice_parse reads. Empty if `tensor` is the whole tensor.
  const tr_tensor_t *tensor;
} tr_bundle_item_t;

// Writes a checkpoint. An earlier checkpoint at `prefix` is replaced only once all of the new one is on the disk. Saves
// to the same prefix may overlap, even from different processes. The prefix then ends up with the one that started
// last.
tr_status_t tr_bundle_write(const tr_files_t *files, tr_str_t prefix, const tr_bundle_item_t *items, int count);

// Does what tr_bundle_write does, in stages. Not thread-safe. `files` and `prefix` must stay the same until the writer
// is committed. Close `*out_writer` whatever the result. Closing it without a commit leaves nothing behind.
typedef struct tr_bundle_writer tr_bundle_writer_t;
tr_status_t tr_bundle_writer_open(const tr_files_t *files, tr_str_t prefix, tr_bundle_writer_t **out_writer);
tr_status_t tr_bundle_writer_add(const tr_files_t *files, tr_bundle_writer_t *writer, const tr_bundle_item_t *items,
                                 int count);
struct tr_element_source;  // See io/checkpoint/encoder.h.
tr_status_t tr_bundle_writer_add_source(const tr_files_t *files, tr_bundle_writer_t *writer, tr_str_t name,
                                        struct tr_element_source *source);
tr_status_t tr_bundle_writer_commit(const tr_files_t *files, tr_bundle_writer_t *writer);
void tr_bundle_writer_close(tr_bundle_writer_t *writer);

enum {
  TR_MERGE_ALLOWS_MISSING = 1,  // A prefix that has no checkpoint is skipped.
  TR_MERGE_FOLLOWS_SAVES = 2,   // The merge's step has saved, so all temporary parts must come from that step.
};

// Merges the checkpoints that the strings in `prefixes` name into one, by moving their data files. The original
// checkpoints stay until the merged one is complete. Returns ABORTED if they are the temporary parts of a sharded save,
// and another save has replaced any of them.
tr_status_t tr_bundle_merge(const tr_files_t *files, const tr_tensor_t *prefixes, tr_str_t merged_prefix,
                            unsigned flags);

// An open checkpoint. Not thread-safe.
typedef struct tr_bundle_reader tr_bundle_reader_t;

// If there is no index file, `prefix` may name the file of a V1 checkpoint, or be a pattern for its shards. Returns
// NOT_FOUND if it does neither.
tr_status_t tr_bundle_open(const tr_files_t *files, tr_str_t prefix, tr_bundle_reader_t **out_reader);
void tr_bundle_close(tr_bundle_reader_t *reader);

// Whether a save has replaced the checkpoint since it was opened. Reads may then fail, but they never return a mix of
// old and new values.
bool tr_bundle_is_outdated(const tr_bundle_reader_t *reader);

int32_t tr_bundle_shard_count(const tr_bundle_reader_t *reader);

bool tr_bundle_has(const tr_bundle_reader_t *reader, tr_str_t name);

// Walks over the tensors, from a `*position` of zero. Returns false after the last. The name is borrowed from the
// reader, and the dtype has not been checked.
bool tr_bundle_next_tensor(const tr_bundle_reader_t *reader, int32_t *position, tr_str_t *out_name,
                           tr_dtype_t *out_dtype);

// Reads a tensor, or any slice of it, no matter how it was sliced when it was stored. Returns NOT_FOUND if the
// checkpoint has no tensor of that name.
tr_status_t tr_bundle_read(tr_bundle_reader_t *reader, tr_str_t name, tr_str_t slice, tr_dtype_t dtype,
                           tr_tensor_t *out_tensor);

// Gives the shape of a whole tensor, which must have `dtype`.
tr_status_t tr_bundle_shape(const tr_bundle_reader_t *reader, tr_str_t name, tr_dtype_t dtype,
                            int64_t out_dims[TR_MAX_RANK], tr_shape_t *out_shape);

// Reads a tensor, or a slice of it, in pieces. Only a slice that was stored in other slices is ever in memory whole.
typedef struct tr_bundle_stream tr_bundle_stream_t;

// The arguments are those of tr_bundle_read. The stream borrows the reader and `name`. Close it whatever the result.
tr_status_t tr_bundle_stream_open(tr_bundle_reader_t *reader, tr_str_t name, tr_str_t slice, tr_dtype_t dtype,
                                  tr_bundle_stream_t **out_stream);
void tr_bundle_stream_close(tr_bundle_stream_t *stream);

tr_shape_t tr_bundle_stream_shape(const tr_bundle_stream_t *stream);

// Gives a vector of the next elements, which take about `size` bytes, and the position of the first of them. A tensor
// without elements has one piece without any. Damage may show only with the last piece.
tr_status_t tr_bundle_stream_next(tr_bundle_stream_t *stream, size_t size, int64_t *out_first, tr_tensor_t *out_piece,
                                  bool *out_is_last);

// Gets a slice as it was stored, and the part of it that is wanted. It may move from `values`.
typedef tr_status_t tr_piece_fn(void *context, const tr_slice_t *piece, tr_tensor_t *values, const tr_slice_t *wanted);

// Calls `visit` for each stored slice of a tensor that overlaps `wanted`, so that only one is in memory at a time.
// Fails unless they cover `wanted`.
tr_status_t tr_bundle_visit(tr_bundle_reader_t *reader, tr_str_t name, const tr_slice_t *wanted, tr_dtype_t dtype,
                            tr_piece_fn *visit, void *context);

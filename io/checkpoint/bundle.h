// TensorFlow's checkpoints. One is a file PREFIX.index, which says where each tensor is, and the tensors' bytes in
// files PREFIX.data-00000-of-00002 and so on. A tensor may be stored in slices. Damage is always DATA_LOSS.
#pragma once

#include "io/checkpoint/slice.h"
#include "io/files/files.h"

typedef struct {
  tr_str_t name;
  tr_str_t slice;  // As for tr_slice_parse; empty if `tensor` is the whole.
  const tr_tensor_t *tensor;
} tr_bundle_item_t;

// Nothing takes the place of an earlier checkpoint until everything is on the disk. Saves to one prefix may overlap,
// from any process: the prefix then holds the one that started last.
tr_status_t tr_bundle_write(const tr_files_t *files, tr_str_t prefix, const tr_bundle_item_t *items, int count);

enum {
  TR_MERGE_ALLOWS_MISSING = 1,
  TR_MERGE_FOLLOWS_SAVES = 2,  // Its step has saved, so the temporary parts must be that step's.
};

// Makes one checkpoint of those that the strings of `prefixes` name, by moving their data files. They stay until it is
// whole. ABORTED if they are the temporary parts of a sharded save, and another save has replaced any of them.
tr_status_t tr_bundle_merge(const tr_files_t *files, const tr_tensor_t *prefixes, tr_str_t merged_prefix,
                            unsigned flags);

// Not thread-safe.
typedef struct tr_bundle_reader tr_bundle_reader_t;

// NOT_FOUND if there is no index.
tr_status_t tr_bundle_open(const tr_files_t *files, tr_str_t prefix, tr_bundle_reader_t **out_reader);
void tr_bundle_close(tr_bundle_reader_t *reader);

// Whether a save has replaced the checkpoint since it was opened. Reads may then fail, and never give mixed values.
bool tr_bundle_is_outdated(const tr_bundle_reader_t *reader);

bool tr_bundle_has(const tr_bundle_reader_t *reader, tr_str_t name);

// Reads a tensor, or any slice of it, however it was cut when it was stored. NOT_FOUND if there is none of that name.
tr_status_t tr_bundle_read(tr_bundle_reader_t *reader, tr_str_t name, tr_str_t slice, tr_dtype_t dtype,
                           tr_tensor_t *out_tensor);

// A catalog is the contents of a checkpoint's index file, held in memory.
#pragma once

#include "base/index.h"
#include "io/checkpoint/sorted_table.h"
#include "io/files/files.h"
#include "proto/bundle.pb-c.h"

enum { TR_MAX_CHECKPOINT_SHARDS = 1 << 20 };

typedef Tensorflow__BundleEntryProto tr_bundle_entry_t;

typedef struct {
  tr_str_t key;
  tr_bundle_entry_t *entry;
  size_t slice_capacity;  // How many slices the entry has room for.
} tr_catalog_item_t;

// A zeroed catalog is empty.
typedef struct tr_catalog {
  tr_arena_t arena;
  int32_t shard_count;
  uint64_t step_id;  // tr_catalog_load sets it from the header, and tr_catalog_store writes it there.
  TR_VECTOR(tr_catalog_item_t) entries;
  tr_index_t by_key;
} tr_catalog_t;

static inline void tr_catalog_deinit(tr_catalog_t *catalog) { tr_arena_deinit(&catalog->arena); }
#define TR_AUTO_CATALOG TR_CLEANUP(tr_catalog_deinit) tr_catalog_t

static inline tr_status_t tr_bundle_index_path(tr_str_t prefix, tr_path_t *out_path) {
  return tr_path_make(prefix, ".index", out_path);
}

tr_status_t tr_bundle_data_path(tr_str_t prefix, int32_t shard, int32_t shard_count, tr_path_t *out_path);

// Does what tr_message_unpack does, but a malformed message gives DATA_LOSS.
tr_status_t tr_checkpoint_unpack(const ProtobufCMessageDescriptor *descriptor, tr_str_t bytes, tr_arena_t *arena,
                                 void *out_message);

// Returns the entry that has `key`, or NULL.
const tr_bundle_entry_t *tr_catalog_find(const tr_catalog_t *catalog, tr_str_t key);

// Adds an entry that lives in the catalog's arena, which must be guarded. A key may be added a second time only to give
// a sliced tensor more slices.
tr_status_t tr_catalog_add(tr_catalog_t *catalog, tr_str_t key, tr_bundle_entry_t *entry);

// Checks the first row of an index, and gives the number of data files that it claims. Sets the catalog's `step_id`.
tr_status_t tr_catalog_read_header(const tr_sorted_rows_t *rows, tr_catalog_t *catalog, int32_t *out_shard_count);

// Adds the entries of an index. Its data files are numbered after those that the catalog already has.
tr_status_t tr_catalog_parse(tr_catalog_t *catalog, tr_str_t index);

// Does what tr_catalog_parse does with the index of the checkpoint at `prefix`.
tr_status_t tr_catalog_load(tr_catalog_t *catalog, const tr_files_t *files, tr_str_t prefix);

// Appends the contents of an index file.
tr_status_t tr_catalog_encode(tr_catalog_t *catalog, tr_buf_t *out_index);

// Writes the catalog to the temp file `index` and finishes that file. The caller publishes it.
tr_status_t tr_catalog_store(tr_catalog_t *catalog, const tr_files_t *files, tr_temp_file_t *index);

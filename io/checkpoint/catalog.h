// What a checkpoint's index says, held in memory.
#pragma once

#include "base/index.h"
#include "io/files/files.h"
#include "proto/bundle.pb-c.h"

typedef Tensorflow__BundleEntryProto tr_bundle_entry_t;

typedef struct {
  tr_str_t key;
  tr_bundle_entry_t *entry;
  size_t slice_capacity;
} tr_catalog_item_t;

// Start from a zeroed one.
typedef struct {
  tr_arena_t arena;
  int32_t shard_count;
  uint64_t step_id;  // From the header that was loaded last, and for the one that is stored.
  TR_VECTOR(tr_catalog_item_t) entries;
  tr_index_t by_key;
} tr_catalog_t;

static inline void tr_catalog_deinit(tr_catalog_t *catalog) { tr_arena_deinit(&catalog->arena); }
#define TR_AUTO_CATALOG TR_CLEANUP(tr_catalog_deinit) tr_catalog_t

static inline tr_status_t tr_bundle_index_path(tr_str_t prefix, tr_path_t *out_path) {
  return tr_path_make(prefix, ".index", out_path);
}

tr_status_t tr_bundle_data_path(tr_str_t prefix, int32_t shard, int32_t shard_count, tr_path_t *out_path);

// NULL if there is none.
const tr_bundle_entry_t *tr_catalog_find(const tr_catalog_t *catalog, tr_str_t key);

// Call with the arena guarded; `entry` lives in it. A key may come again only to add slices to a tensor.
tr_status_t tr_catalog_add(tr_catalog_t *catalog, tr_str_t key, tr_bundle_entry_t *entry);

// Adds the entries of a checkpoint. Its shards get the numbers after those that the catalog has.
tr_status_t tr_catalog_load(tr_catalog_t *catalog, const tr_files_t *files, tr_str_t prefix);

// Writes and finishes the index, for the caller to publish.
tr_status_t tr_catalog_store(tr_catalog_t *catalog, const tr_files_t *files, tr_temp_file_t *index);

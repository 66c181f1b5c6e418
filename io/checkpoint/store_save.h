// Replaces the checkpoint at a prefix in an object store, where nothing can be renamed, linked or locked. Whenever a
// writer dies or freezes, the index at the prefix refers to complete data files.
//
// The name of each data file includes the number of data files. A save reserves a number that no file at the prefix
// has, by creating the first data file on the condition that it is new. It writes its data under those names, with
// empty files to make up the number, and then replaces the index on the condition that it is the one that it saw.
//
// Every object records when its save started. A save gives up once the index is of a later one. So the files of saves
// that started before the index's can never be needed again, and whoever has committed removes them.
#pragma once

#include "io/checkpoint/catalog.h"
#include "io/s3/objects.h"

// A zeroed save has not begun.
typedef struct {
  tr_str_t prefix;  // Borrowed.
  tr_path_t index_path;
  tr_s3_object_t index;  // As it was seen last.
  int64_t start;
  int32_t shard_count;  // The number that is reserved, or zero.
  tr_s3_object_t reservation;
  bool has_seen_others;
  bool may_be_committed;
} tr_store_save_t;

// Records the time at which a save starts.
tr_status_t tr_store_save_begin(const tr_files_t *files, tr_str_t prefix, tr_store_save_t *out_save);

// Removes the save's files, unless the index may refer to them.
void tr_store_save_deinit(tr_store_save_t *save);

// Reserves the names for at least `count` data files.
tr_status_t tr_store_save_reserve(const tr_files_t *files, tr_store_save_t *save, int32_t count);

tr_status_t tr_store_save_create_data(const tr_files_t *files, const tr_store_save_t *save, int32_t shard,
                                      tr_temp_file_t *out_data);

// Publishes a finished data file. Publish shard 0 last, since its reservation tells later saves that there may be
// uploads to abort.
tr_status_t tr_store_save_publish_data(const tr_files_t *files, const tr_store_save_t *save, int32_t shard,
                                       tr_temp_file_t *data);

// Makes the new checkpoint replace the old one. Call this once all of the catalog's data files are published.
tr_status_t tr_store_save_commit(const tr_files_t *files, tr_store_save_t *save, tr_catalog_t *catalog);

// Consumes `status`, which any stage of the save has returned. Returns OK if it has failed only because a later save
// has committed, since it then counts as having happened first. Otherwise returns `status`.
tr_status_t tr_store_save_excuse(const tr_files_t *files, const tr_store_save_t *save, tr_status_t status);

// Removes a checkpoint if `index` is still its index. It skips what it cannot remove.
void tr_store_remove_checkpoint(const tr_files_t *files, tr_str_t prefix, const tr_s3_object_t *index);

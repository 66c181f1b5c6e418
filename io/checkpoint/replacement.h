// Replaces the checkpoint at a local prefix so that, whenever the process dies, the index at that prefix refers to
// complete data files.
//
// The name of each data file includes the number of data files. If the old and the new checkpoint have the same number,
// the new files would overwrite the old ones. In that case they are first given the names of a checkpoint with one more
// data file, which is left empty. Publishing the index for those names replaces the checkpoint atomically. The files
// then get their usual names too, as hard links, and a second index is published. On a file system without hard links,
// the checkpoint keeps the first names.
//
// Only one writer replaces a prefix at a time. Each holds the lock on the index (io/files/lock.h) from
// tr_replacement_plan until tr_replacement_commit has returned.
#pragma once

#include "io/checkpoint/catalog.h"

typedef struct {
  tr_files_t files;
  tr_str_t prefix;
  tr_temp_file_t index;  // The index that is published first.
  int32_t old_count;     // The number of data files in the old checkpoint.
  int32_t new_count;     // The number of data files in the new checkpoint.
  int32_t staged_count;  // The number of data files according to the first index and the first names.
} tr_replacement_t;

// Records the time at which a save starts. It does not change the checkpoint, and needs no lock.
tr_status_t tr_replacement_begin(const tr_files_t *files, tr_str_t prefix, tr_replacement_t *out_replacement);

static inline void tr_replacement_deinit(tr_replacement_t *replacement) { tr_temp_file_deinit(&replacement->index); }
#define TR_AUTO_REPLACEMENT TR_CLEANUP(tr_replacement_deinit) tr_replacement_t

// Chooses the names of the data files, and writes the first index as a temp file. That takes its room on the disk, but
// does not change the checkpoint yet.
tr_status_t tr_replacement_plan(tr_replacement_t *replacement, tr_catalog_t *catalog);

// Gives the path at which the caller must put a new data file.
tr_status_t tr_replacement_path(const tr_replacement_t *replacement, int32_t shard, tr_path_t *out_path);

// Makes the new checkpoint replace the old one. Call this once all data files are in place.
tr_status_t tr_replacement_commit(tr_replacement_t *replacement, tr_catalog_t *catalog);

// Removes the data files of a checkpoint that has `count` of them. It skips files that it cannot remove.
tr_status_t tr_bundle_remove_data(const tr_files_t *files, tr_str_t prefix, int32_t count);

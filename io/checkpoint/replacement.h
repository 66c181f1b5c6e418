// Replaces the checkpoint at a prefix so that, whenever the process dies, the index there names whole data files.
//
// The names of data files hold their number. Where the new ones would take the old ones' names, they go under those of
// a checkpoint with one more file, which is empty. Publishing that index replaces the checkpoint at one stroke. Then
// the files get their usual names too, and a second index is published. Without hard links they keep the first.
//
// Writers of one prefix take turns: each holds the lock on the index from tr_replacement_plan until it has committed.
#pragma once

#include "io/checkpoint/catalog.h"

typedef struct {
  tr_files_t files;
  tr_str_t prefix;
  tr_temp_file_t index;  // The first one.
  int32_t old_count;     // The counts are of data files.
  int32_t new_count;
  int32_t staged_count;  // What the first index and its files' names say.
} tr_replacement_t;

// Marks the start of a save. It changes nothing yet, and needs no lock.
tr_status_t tr_replacement_begin(const tr_files_t *files, tr_str_t prefix, tr_replacement_t *out_replacement);

static inline void tr_replacement_deinit(tr_replacement_t *replacement) { tr_temp_file_deinit(&replacement->index); }
#define TR_AUTO_REPLACEMENT TR_CLEANUP(tr_replacement_deinit) tr_replacement_t

// Chooses the data files' names and writes the first index, which takes room on the disk and changes nothing yet.
tr_status_t tr_replacement_plan(tr_replacement_t *replacement, tr_catalog_t *catalog);

// Where a new data file goes.
tr_status_t tr_replacement_path(const tr_replacement_t *replacement, int32_t shard, tr_path_t *out_path);

// Once the data files are in place.
tr_status_t tr_replacement_commit(tr_replacement_t *replacement, tr_catalog_t *catalog);

// Removes the data files of a checkpoint that has `count` of them, as far as it can.
tr_status_t tr_bundle_remove_data(const tr_files_t *files, tr_str_t prefix, int32_t count);

// Replaces the checkpoint at a prefix so that, whenever the process dies, the index there names whole data files.
//
// The names of data files hold their number. Where the new ones would take the old ones' names, they go under those of
// a checkpoint with one more file, which is empty. Publishing that index replaces the checkpoint at one stroke. Then
// the files get their usual names too, and a second index is published. Without hard links they keep the first.
#pragma once

#include "kernels/bundle/catalog.h"

typedef struct {
  tr_files_t files;
  tr_str_t prefix;
  int32_t old_count;  // These three count data files.
  int32_t new_count;
  int32_t staged_count;  // What the first index and its files' names say.
} tr_replacement_t;

tr_status_t tr_replacement_begin(const tr_files_t *files, tr_str_t prefix, int32_t shard_count,
                                 tr_replacement_t *out_replacement);

// Where a new data file goes.
tr_status_t tr_replacement_path(const tr_replacement_t *replacement, int32_t shard, tr_path_t *out_path);

// Writes the first index, which takes room on the disk and changes nothing yet.
tr_status_t tr_replacement_draft(const tr_replacement_t *replacement, tr_catalog_t *catalog, tr_draft_t *out_index);

// Once the data files are in place.
tr_status_t tr_replacement_commit(const tr_replacement_t *replacement, tr_catalog_t *catalog, tr_draft_t *index);

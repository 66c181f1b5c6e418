// A job's checkpoints on the master's disk. The one after step N has the prefix FOLDER/job.ckpt-N. Its index is the
// last file to appear, so one that has an index is whole. These functions wait for the disk.
#pragma once

#include "io/checkpoint/bundle.h"
#include "services/jobs/provenance.h"
#include "services/jobs/variables.h"

enum { TR_NO_CHECKPOINT = -1, TR_CHECKPOINT_METADATA_COUNT = 2 };

typedef struct {
  tr_files_t files;
  const char *path;
  const tr_saved_variables_t *variables;
  const tr_provenance_t *provenance;
  bool takes_foreign;  // Whether a checkpoint of another job will do.
} tr_checkpoint_folder_t;

// Makes the folder if need be, and gives its real path. Fails unless a job may write its checkpoints there.
tr_status_t tr_checkpoint_folder_prepare(const tr_checkpoint_folder_t *folder, tr_path_t *out_real_path);

tr_status_t tr_checkpoint_folder_find_latest(const tr_checkpoint_folder_t *folder, int64_t *out_step);

tr_status_t tr_checkpoint_folder_prefix(const tr_checkpoint_folder_t *folder, int64_t step, tr_path_t *out_prefix);

// Fails if the checkpoint is of a graph with other variables, or of another job.
tr_status_t tr_checkpoint_folder_open(const tr_checkpoint_folder_t *folder, int64_t step,
                                      tr_bundle_reader_t **out_reader);

// Whether a checkpoint says which job made it. Those of the folder's first version do not.
bool tr_checkpoint_has_provenance(tr_bundle_reader_t *reader);

// A checkpoint is written in parts, numbered from 0, and appears with the last. `items` has room for
// TR_CHECKPOINT_METADATA_COUNT more.
tr_status_t tr_checkpoint_folder_write(const tr_checkpoint_folder_t *folder, int64_t step, int32_t part, bool is_last,
                                       tr_bundle_item_t *items, int count);

// Names the latest checkpoints in the file that TensorFlow looks for. Removes older ones, and what is left of saves
// that were cut short.
tr_status_t tr_checkpoint_folder_prune(const tr_checkpoint_folder_t *folder, int32_t keep);

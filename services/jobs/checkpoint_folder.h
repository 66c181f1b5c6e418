// A job's checkpoints on the master's disk. The checkpoint after step N has the prefix FOLDER/job.ckpt-N. Its index is
// the last file to appear, so a checkpoint that has an index is complete. These functions wait for the disk.
#pragma once

#include "io/checkpoint/bundle.h"
#include "services/jobs/provenance.h"
#include "services/jobs/variables.h"

enum { TR_NO_CHECKPOINT = -1 };

// Besides the variables, a checkpoint has this many entries: the list of the variables, and the provenance.
enum { TR_CHECKPOINT_METADATA_COUNT = 2 };

// All that this points to is borrowed.
typedef struct {
  tr_files_t files;
  const char *path;
  const tr_saved_variables_t *variables;
  const tr_provenance_t *provenance;
  bool accepts_other_jobs;  // Whether the job may resume from a checkpoint that another job made.
} tr_checkpoint_folder_t;

// Makes the folder if need be, and gives its real path. Fails unless a job may write its checkpoints there.
tr_status_t tr_checkpoint_folder_prepare(const tr_checkpoint_folder_t *folder, tr_path_t *out_real_path);

// Gives the step of the latest complete checkpoint, or TR_NO_CHECKPOINT.
tr_status_t tr_checkpoint_folder_find_latest(const tr_checkpoint_folder_t *folder, int64_t *out_step);

tr_status_t tr_checkpoint_folder_prefix(const tr_checkpoint_folder_t *folder, int64_t step, tr_path_t *out_prefix);

// Fails if the checkpoint has other variables than the job, or if another job made it and that is not accepted.
tr_status_t tr_checkpoint_folder_open(const tr_checkpoint_folder_t *folder, int64_t step,
                                      tr_bundle_reader_t **out_reader);

// Whether a checkpoint records which job made it. The checkpoints of the folder's first version do not.
bool tr_checkpoint_has_provenance(tr_bundle_reader_t *reader);

// Writes one part of a checkpoint. The parts are numbered from 0, and the checkpoint appears with the last one. `items`
// must have room for TR_CHECKPOINT_METADATA_COUNT items beyond `count`.
tr_status_t tr_checkpoint_folder_write(const tr_checkpoint_folder_t *folder, int64_t step, int32_t part, bool is_last,
                                       tr_bundle_item_t *items, int count);

// Lists the newest `keep` checkpoints in the file `checkpoint`, where TensorFlow looks for them. Removes the older
// ones, and the files that interrupted saves have left.
tr_status_t tr_checkpoint_folder_prune(const tr_checkpoint_folder_t *folder, int32_t keep);

// The folder of a job's checkpoints, on a disk or in an object store. The checkpoint after step N has the prefix
// FOLDER/job.ckpt-N. Its index is the last file to appear, so a checkpoint that has an index is complete.
//
// Only the master that has claimed the folder commits or removes anything. Files are never replaced, so a task that is
// left over from an earlier attempt cannot harm a checkpoint. These functions wait for the disk.
#pragma once

#include "io/checkpoint/shards.h"
#include "io/files/claim.h"

enum { TR_NO_CHECKPOINT = -1 };

// Start from one that has only `files` and `path`, which are borrowed.
typedef struct {
  tr_files_t files;
  const char *path;
  tr_claim_t claim;
} tr_checkpoint_folder_t;

// Makes the folder if need be, and gives its real path. Fails unless a job may write its checkpoints there.
tr_status_t tr_checkpoint_folder_prepare(const tr_checkpoint_folder_t *folder, tr_path_t *out_real_path);

// Claims the folder for the job with this id, until tr_checkpoint_folder_release.
tr_status_t tr_checkpoint_folder_claim(tr_checkpoint_folder_t *folder, const char *job_id);
static inline void tr_checkpoint_folder_release(tr_checkpoint_folder_t *folder) { tr_claim_release(&folder->claim); }

// Gives the step of the latest complete checkpoint, or TR_NO_CHECKPOINT.
tr_status_t tr_checkpoint_folder_find_latest(const tr_checkpoint_folder_t *folder, int64_t *out_step);

tr_status_t tr_checkpoint_folder_prefix(const tr_checkpoint_folder_t *folder, int64_t step, tr_path_t *out_prefix);

// Lists the newest `keep` checkpoints in the file `checkpoint`, where TensorFlow looks for them. Removes the older
// ones, and what interrupted saves have left. No save may be under way.
tr_status_t tr_checkpoint_folder_prune(tr_checkpoint_folder_t *folder, int32_t keep);

// The folder into which a SavedModel is exported. The model appears there whole or not at all, and never replaces
// anything but the remains of an unfinished export, or what an earlier attempt of the same job has written.
//
// A new local folder is written under another name, and then renamed. In an empty folder that exists, and in an object
// store, the files are written in place. The one with the graphs comes last, and without it no loader takes the folder
// for a model.
#pragma once

#include "io/files/claim.h"

// Whatever this points to is borrowed.
typedef struct {
  tr_files_t files;
  const char *path;
  const char *job;  // The id of the job that exports, or NULL.
} tr_export_target_t;

// A zeroed folder is closed.
typedef struct {
  tr_export_target_t target;
  tr_path_t path;   // The target's canonical path.
  tr_path_t draft;  // Where the files are written. It may be `path`.
  tr_claim_t claim;
  bool is_claimed;
  bool has_unfinished_model;
} tr_export_folder_t;

// Claims the folder, and removes the remains of an earlier export. Close it whatever the result.
tr_status_t tr_export_folder_open(const tr_export_target_t *target, tr_export_folder_t *out_folder);

// Copies all files of the SavedModel in `source` except for its checkpoint and its fingerprint, which is that of the
// old weights, and makes the model appear. The caller has written the new checkpoint into `draft`.
tr_status_t tr_export_folder_commit(tr_export_folder_t *folder, const tr_files_t *source_files, const char *source);

// Removes what has been written, unless it was committed.
void tr_export_folder_close(tr_export_folder_t *folder);

// Fails unless an export to the target could start now, and gives its canonical path. This makes the folders above it.
tr_status_t tr_export_folder_check(const tr_export_target_t *target, tr_path_t *out_path);

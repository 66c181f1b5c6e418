// The master's copies of the models that clients have uploaded. Each is a folder, laid out as a SavedModel is. It is
// named after its upload at first, and after its job from the submission on. Thread-safe, as long as no two threads
// use one name at a time. These functions wait for the disk.
#pragma once

#include "io/files/files.h"

typedef struct tr_model_folders tr_model_folders_t;

// The folders lie in STATE_FOLDER/models. If `state_folder` is NULL, they lie in a temporary folder that is removed on
// closing. Nothing is made on the disk before the first append.
tr_status_t tr_model_folders_open(const char *state_folder, tr_model_folders_t **out_folders);
void tr_model_folders_close(tr_model_folders_t *folders);

tr_status_t tr_model_folders_path(tr_model_folders_t *folders, const char *name, tr_path_t *out_path);

// Appends to a file of a model, which must have `offset` bytes so far. `file` may come from a peer.
tr_status_t tr_model_folders_append(tr_model_folders_t *folders, const char *name, const char *file, uint64_t offset,
                                    tr_str_t bytes);

// Renames a model. In a state folder, all of it is on the disk when this returns.
tr_status_t tr_model_folders_commit(tr_model_folders_t *folders, const char *name, const char *new_name);

// Removes a model if there is one, as far as it can.
void tr_model_folders_remove(tr_model_folders_t *folders, const char *name);

// Appends the name of each model, followed by a zero byte.
tr_status_t tr_model_folders_list(tr_model_folders_t *folders, tr_buf_t *out_names);

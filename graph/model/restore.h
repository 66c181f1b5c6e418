// Gives a new session's variables and tables the values of a model's checkpoint.
#pragma once

#include "graph/model/saver.h"
#include "graph/model/transfer.h"
#include "io/files/files.h"

// Makes a transfer that reads the checkpoint at `prefix` and sends each value to the task of its variable. If `prefix`
// is NULL, the tasks read the saver's checkpoint themselves. The transfer borrows what `files` points to, and its nodes
// borrow from the saver. Destroy it whatever the result.
tr_status_t tr_restore_create(const tr_model_saver_t *saver, const tr_files_t *files, const char *prefix,
                              tr_transfer_mode_t mode, tr_transfer_t **out_restore);

// Reads all values that a restore would send, and fails if any is damaged.
tr_status_t tr_restore_verify(tr_transfer_t *transfer);

// Sends a model's files to a master, for a job that is about to be submitted.
#pragma once

#include "api/client.h"
#include "graph/model/model.h"

// Start from one that has only `client`.
typedef struct {
  tryst_client_t *client;
  char *id;  // The master's name for the upload. NULL until something has been sent.
} tr_upload_t;

// Sends the model's checkpoint, if it has one. With `is_whole`, this also sends the rest of a SavedModel.
tr_status_t tr_upload_model(tr_upload_t *upload, const tr_model_t *model, bool is_whole, int64_t deadline);

// Tells the master that no job will come.
void tr_upload_discard(tr_upload_t *upload);

void tr_upload_deinit(tr_upload_t *upload);

// The saved model that a job starts from, and may export. This adds the nodes of both transfers
// (graph/model/transfer.h) to the job's session, and runs their steps on the job's chain.
#pragma once

#include "graph/model/transfer.h"
#include "services/jobs/chain.h"
#include "services/jobs/provenance.h"

// All that this points to outlives the job's model, except `graph`, which is needed only while that is made.
typedef struct {
  const Tryst__V1__JobSpec *spec;  // If its model was uploaded, the model's `folder` is that of the master's copy.
  const Tensorflow__GraphDef *graph;
  const char *job_id;
  tr_master_t *master;
  tr_device_t *device;
  tr_session_t *session;  // It has no prepared graph yet.
  const tr_cancel_t *cancel;
} tr_job_model_options_t;

// A zeroed one stands for a job without a model. The fields are private to job_model.c.
typedef struct {
  tr_job_model_options_t options;
  tr_transfer_t *restore;
  tr_transfer_t *export;

  tr_transfer_t **running;  // Points to one of those two, or is NULL.
  bool is_in_step;
  tr_chain_t *chain;
  tr_continuation_t then;
} tr_job_model_t;

// Call tr_job_model_deinit whatever the result. That removes an unfinished export.
tr_status_t tr_job_model_init(tr_job_model_t *model, const tr_job_model_options_t *options);
void tr_job_model_deinit(tr_job_model_t *model);

// Whether the job's variables have values before its first init node runs.
static inline bool tr_job_model_has_values(const tr_job_model_t *model) { return model->restore; }

// Reads all values that the master is to send, and fails if any is damaged.
tr_status_t tr_job_model_verify(const tr_job_model_t *model);

// Fails unless the job could export now, and gives the canonical path of its export folder.
tr_status_t tr_job_model_check_export(const tr_job_model_t *model, tr_path_t *out_folder);

// Adds what tells the model's weights from any others.
tr_status_t tr_job_model_add_provenance(const tr_job_model_t *model, tr_provenance_t *provenance);

// Each of these may be called once, from a continuation on a blocking stream. The chain goes on with `then`, also on a
// blocking stream, and does so at once if the job has nothing to restore or to export.
tr_status_t tr_job_model_restore(tr_job_model_t *model, tr_chain_t *chain, tr_continuation_t then);
tr_status_t tr_job_model_export(tr_job_model_t *model, tr_chain_t *chain, tr_continuation_t then);

// Consumes a failure of the chain. Returns OK if a transfer has found another way, so that the chain goes on.
tr_status_t tr_job_model_recover(tr_job_model_t *model, tr_status_t status);

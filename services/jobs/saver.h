// Moves a job's variables between its tasks and its checkpoints. They pass through the master a batch at a time, so
// the tasks need no access to the folder, and the master no room for the whole model.
#pragma once

#include "services/jobs/chain.h"
#include "services/jobs/job_session.h"

// Start from a zeroed one, with `plan` and the runner set up.
typedef struct {
  tr_chain_t runner;
  const tr_job_session_t *plan;

  tr_stage_fn *then;  // The rest is private.
  int64_t step;
  tr_bundle_reader_t *reader;
  tr_buf_t pending;  // Of pointers to the variables to move.
  size_t batch_start;
  size_t batch_end;
  int32_t part;
} tr_saver_t;

void tr_saver_deinit(tr_saver_t *saver);

// These are called as stages on a blocking stream, and go on with `then` on one. A variable that has no value is
// left out. The second consumes `reader`.
tr_status_t tr_saver_save(tr_saver_t *saver, int64_t step, tr_stage_fn *then);
tr_status_t tr_saver_restore(tr_saver_t *saver, tr_bundle_reader_t *reader, tr_stage_fn *then);

// Moves a job's variables between its tasks and its checkpoints. They pass through the master one batch at a time, so
// the tasks need no access to the folder, and the master needs no room for the whole model.
#pragma once

#include "services/jobs/chain.h"
#include "services/jobs/job_session.h"

// Start from a zeroed one with `chain` and `job_session` set. The other fields are private to saver.c.
typedef struct {
  tr_chain_t *chain;
  const tr_job_session_t *job_session;

  tr_continuation_t then;
  int64_t step;
  tr_bundle_reader_t *reader;
  tr_buf_t pending;  // Holds pointers to the variables that are to be moved.
  size_t batch_start;
  size_t batch_end;
  int32_t part;
} tr_saver_t;

void tr_saver_deinit(tr_saver_t *saver);

// Saves the checkpoint of `step`, without the variables that have no value, and prunes the folder. Call it from a
// continuation on a blocking stream. The chain goes on with `then`, also on a blocking stream.
tr_status_t tr_saver_save(tr_saver_t *saver, int64_t step, tr_continuation_t then);

// Assigns the variables that the checkpoint holds, and consumes `reader`. Call it from a continuation on a blocking
// stream. The chain goes on with `then`, also on a blocking stream.
tr_status_t tr_saver_restore(tr_saver_t *saver, tr_bundle_reader_t *reader, tr_continuation_t then);

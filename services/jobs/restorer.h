// Restores a job's state from the latest checkpoint, after the init nodes have run. What those have put into variables
// and tables is freed first, so a task never needs room for both.
#pragma once

#include "services/jobs/checkpoints.h"

// Start from a zeroed one with `chain` and `checkpoints` set. The other fields are private to restorer.c.
typedef struct {
  tr_chain_t *chain;
  tr_checkpoints_t *checkpoints;

  tr_continuation_t then;
  int32_t resource;  // The one that is being relayed,
  int part;          // and which of its keys.
  tr_bundle_stream_t *stream;
  tr_buf_t names;  // Holds the targets of the next step.
} tr_restorer_t;

void tr_restorer_deinit(tr_restorer_t *restorer);

// Checks the tasks, restores the checkpoint if there is one, and closes that. Call it from a continuation on a blocking
// stream. The chain goes on with `then`, also on a blocking stream.
tr_status_t tr_restorer_run(tr_restorer_t *restorer, tr_continuation_t then);

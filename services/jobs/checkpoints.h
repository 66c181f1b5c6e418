// All that an attempt knows about its checkpoints. services/jobs/saver.h and restorer.h work from it.
#pragma once

#include "services/jobs/chain.h"
#include "services/jobs/checkpoint_folder.h"
#include "services/jobs/checkpoint_graph.h"
#include "services/jobs/checkpoint_record.h"
#include "services/jobs/saver_names.h"

// Start from one that has `spec`, `usage`, `folder` and the arena of `provenance`, which is used for all the rest.
typedef struct {
  const Tryst__V1__JobSpec *spec;
  const tr_state_usage_t *usage;
  tr_checkpoint_folder_t folder;
  tr_provenance_t provenance;

  tr_session_t *session;  // Borrowed.
  tr_saved_state_t state;
  tr_aliases_t aliases;
  tr_checkpoint_graph_t graph;
  tr_names_t probes;  // Targets that involve each task that has state. Running them identifies the stock ones.

  int64_t latest_step;         // Of the checkpoint that tr_checkpoints_open_latest has found, or TR_NO_CHECKPOINT.
  tr_bundle_reader_t *latest;  // That checkpoint, until it has been restored.
  tr_checkpoint_record_t record;
} tr_checkpoints_t;

// This ends the claim on the folder.
void tr_checkpoints_deinit(tr_checkpoints_t *checkpoints);

// Finds the job's state, and adds the nodes that save it to a session that has no prepared graph yet. `library` is that
// of the job's graph. If `job_id` is not NULL, this also claims the folder, opens its latest checkpoint, and adds the
// nodes that restore that. The usage and the provenance must be complete, and the arena guarded.
tr_status_t tr_checkpoints_set_up(tr_checkpoints_t *checkpoints, tr_session_t *session,
                                  const Tensorflow__FunctionDefLibrary *library, const char *job_id);

// Opens the latest checkpoint in the folder, if there is one. Fails if the job cannot resume from it.
tr_status_t tr_checkpoints_open_latest(tr_checkpoints_t *checkpoints);

// Call this once the probes are prepared. It fails if a stock task has state that would be lost.
tr_status_t tr_checkpoints_check_tasks(const tr_checkpoints_t *checkpoints);

// Whether the tasks write and read their shards themselves.
static inline bool tr_checkpoints_are_shared(const tr_checkpoints_t *checkpoints) {
  return checkpoints->spec->checkpoint->shared || tr_path_is_in_store(checkpoints->folder.path);
}

static inline bool tr_checkpoints_shard_is_stock(const tr_checkpoints_t *checkpoints, int32_t shard) {
  return tr_session_task_is_stock(checkpoints->session, checkpoints->state.shards.items[shard].task);
}

// Appends a pointer to the name of a shard's node, unless it is NULL or the task is a stock one, which lacks its op.
static inline void tr_checkpoints_add_target(const tr_checkpoints_t *checkpoints, int32_t shard, const char *name,
                                             tr_buf_t *targets) {
  if (name && !tr_checkpoints_shard_is_stock(checkpoints, shard)) tr_buf_append(targets, &name, sizeof name);
}

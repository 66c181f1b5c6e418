// What a job's spec becomes on the cluster: a session of its own, its feeds, and the programs that it runs.
#pragma once

#include "master/prepared_graph.h"
#include "services/jobs/checkpoint_folder.h"
#include "services/jobs/spec.h"
#include "services/jobs/state_usage.h"

// Start from a zeroed one.
typedef struct {
  tr_arena_t arena;
  const Tryst__V1__JobSpec *spec;
  tr_master_t *master;
  tr_session_t *session;
  tr_names_t feed_names;
  tr_tensor_t *feeds;
  TR_VECTOR(tr_prepared_graph_t *) programs;  // One for each init node, and then those of the following that exist.
  tr_prepared_graph_t *step;
  tr_prepared_graph_t *fetch;
  tr_prepared_graph_t *open;  // Only if the job uses the global rendezvous: what it runs at the homes, first and last.
  tr_prepared_graph_t *commit;
  tr_state_usage_t usage;          // Only then, or with checkpoints.
  tr_saved_variables_t variables;  // The rest only with checkpoints.
  tr_provenance_t provenance;
  tr_checkpoint_folder_t folder;
} tr_job_session_t;

enum { TR_ONLY_A_CHECK = -1 };

typedef struct {
  const char *job;
  int32_t number;            // It counts from 0, or is TR_ONLY_A_CHECK.
  bool has_used_rendezvous;  // In an earlier attempt.
} tr_attempt_info_t;

// The spec is complete, and outlives the plan. The programs may not be
// ready yet. This may take long. Call tr_job_session_deinit whatever the result.
tr_status_t tr_job_session_init(tr_job_session_t *plan, tr_master_t *master, tr_device_t *device,
                                tr_attempt_info_t attempt, const Tryst__V1__JobSpec *spec);

// Closes the session, which drops the job's variables.
void tr_job_session_deinit(tr_job_session_t *plan);

// The step of the checkpoint from which the job would start, or TR_NO_CHECKPOINT. Opens that one, if any. Fails if the
// job cannot go on from it.
tr_status_t tr_job_session_find_start(const tr_job_session_t *plan, int64_t *out_step, tr_bundle_reader_t **out_reader);

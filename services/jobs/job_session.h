// A job's spec as it is set up on the cluster: a session of its own, the values of its feeds, and its prepared graphs.
// Each attempt makes one, and so does the check of a submission.
#pragma once

#include "device/device.h"
#include "master/master.h"
#include "master/prepared_graph.h"
#include "services/jobs/checkpoints.h"
#include "services/jobs/job_model.h"

// Start from a zeroed one. tr_job_session_init fills it in, and its users then read the fields.
typedef struct {
  tr_arena_t arena;
  const Tryst__V1__JobSpec *spec;
  tr_master_t *master;
  tr_session_t *session;
  tr_names_t feed_names;
  tr_tensor_t *feeds;
  tr_job_model_t model;
  // Owns a prepared graph for each of the loop's subgraphs, by its number. After those come the probes of its
  // checkpoints, `open` and `commit`, if it has them.
  TR_VECTOR(tr_prepared_graph_t *) prepared;

  // Both are NULL unless the job uses the global rendezvous. `open` opens the job's transaction at each home task
  // before the loop, and `commit` commits the transactions after it.
  tr_prepared_graph_t *open;
  tr_prepared_graph_t *commit;

  tr_state_usage_t usage;        // Set only if the job has checkpoints or may use the global rendezvous.
  tr_checkpoints_t checkpoints;  // Set only if the job has checkpoints.
} tr_job_session_t;

enum { TR_ONLY_A_CHECK = -1 };

typedef struct {
  const char *job_id;
  int32_t number;             // Attempts count from 0. The check of a submission has TR_ONLY_A_CHECK.
  bool has_used_rendezvous;   // Whether an earlier attempt has used the global rendezvous.
  const tr_cancel_t *cancel;  // Optional. It interrupts the work on the model's files and on the checkpoints.
} tr_attempt_info_t;

// The spec has passed tr_job_spec_complete, and outlives the session. This may take long, and the graphs may still not
// be ready when it returns. Call tr_job_session_deinit whatever the result.
tr_status_t tr_job_session_init(tr_job_session_t *job_session, tr_master_t *master, tr_device_t *device,
                                tr_attempt_info_t attempt, const Tryst__V1__JobSpec *spec);

// Closes the session, which drops the job's state, and ends the claim on its checkpoint folder.
void tr_job_session_deinit(tr_job_session_t *job_session);

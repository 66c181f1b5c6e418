// Finds the state other than variables that a job's subgraphs use. That decides whether the job can resume from a
// checkpoint, and at which tasks it uses the global rendezvous.
#pragma once

#include "master/session.h"
#include "services/jobs/effects.h"
#include "services/jobs/loop.h"

// Start from a zeroed one. The fields are private to state_usage.c, and the arrays are indexed by the kind of state.
typedef struct {
  tr_arena_t arena;
  // NULL unless a resumed job would lack such state. It is then a clause that names a node which changes the state.
  const char *lost[TR_STATE_KIND_COUNT];
  bool is_used_by_steps[TR_STATE_KIND_COUNT];
  bool is_used_by_fetch[TR_STATE_KIND_COUNT];
  bool fills_queue;
  tr_index_t random_variables;  // The variables to which the init nodes so far give unseeded random values.
  bool *is_home;                // Indexed by task.
} tr_state_usage_t;

static inline void tr_state_usage_deinit(tr_state_usage_t *usage) { tr_arena_deinit(&usage->arena); }

// Whether any node of the graph or of its functions might use the global rendezvous. This is cheap, since it looks
// only at the messages.
bool tr_graph_def_has_global_transfers(const Tensorflow__GraphDef *graph);

// Adds one subgraph. Add them in the order in which they run. The session's graph must not be growing.
tr_status_t tr_state_usage_add(tr_state_usage_t *usage, const tr_session_t *session, const tr_signature_t *signature,
                               tr_job_phase_t phase);

// Returns for each task of the cluster whether it is the home of one of the job's transfers through the global
// rendezvous, or NULL if the job has no such transfer.
static inline const bool *tr_state_usage_homes(const tr_state_usage_t *usage) { return usage->is_home; }

// Fails if a job that starts from a checkpoint could end with other results than one that was never interrupted. With
// `may_restart_streams`, it does not matter that seeded random ops would start their draws again.
tr_status_t tr_state_usage_check_resumable(const tr_state_usage_t *usage, bool has_steps_left,
                                           bool may_restart_streams);

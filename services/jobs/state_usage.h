// The state besides variables that a job's programs use. It decides whether the job can resume from a checkpoint, and
// at which tasks it uses the global rendezvous.
#pragma once

#include "master/session.h"
#include "services/jobs/effects.h"

typedef enum { TR_PHASE_INIT, TR_PHASE_STEP, TR_PHASE_FETCH } tr_job_phase_t;

// Start from a zeroed one.
typedef struct {
  tr_arena_t arena;
  // By kind: if a resumed job would lack such state, a clause that names a node which changes it.
  const char *lost[TR_STATE_KIND_COUNT];
  bool is_used_by_steps[TR_STATE_KIND_COUNT];
  bool is_used_by_fetch[TR_STATE_KIND_COUNT];
  bool fills_queue;
  tr_index_t random_variables;  // The names of those that the init nodes so far give unseeded random values.
  bool *is_home;                // By task, or NULL if the job has no transfers through the global rendezvous.
} tr_state_usage_t;

// Whether any node, also of a function, might use the global rendezvous. It looks only at the messages.
bool tr_graph_def_has_global_transfers(const Tensorflow__GraphDef *graph);

static inline void tr_state_usage_deinit(tr_state_usage_t *usage) { tr_arena_deinit(&usage->arena); }

// Adds one program. The session's graph must not be growing.
tr_status_t tr_state_usage_add(tr_state_usage_t *usage, const tr_session_t *session, const tr_signature_t *signature,
                               tr_job_phase_t phase);

// Fails if a job that starts from a checkpoint could end with other results than one that was never interrupted.
// With `may_restart_streams`, other draws from seeded random ops do not count.
tr_status_t tr_state_usage_check_resumable(const tr_state_usage_t *usage, bool has_steps_left,
                                           bool may_restart_streams);

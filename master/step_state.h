// What the files that drive a step share.
#pragma once

#include "master/step.h"

typedef struct {
  tr_peer_t *peer;
  bool has_finished;
  tr_tensor_t awaited;  // Its answer to a probe, as text.
} tr_member_t;

// The lists and the flags are guarded by the master's mutex.
struct tr_step {
  tr_object_t object;
  tr_master_t *master;
  tr_prepared_graph_t *program;
  tr_entry_t entry;  // It is in the master's table and in its session's list until its last turn has ended.
  tr_list_t place_in_session;
  tr_prepared_graph_waiter_t waiter;
  tr_list_t turns;
  tr_status_t failure;
  bool is_aborted;  // The tasks have been told of the failure.
  bool has_had_turn;
  bool is_started;
  bool is_recorded;
  bool is_sampled;  // These two never change.
  int64_t start_time;

  // Once the program is ready.
  tr_member_t *members;  // By share.
  tr_tensor_t *traces;
  int32_t member_count;
  int32_t running_count;

  int32_t unused_count;  // The feeds and fetches that no turn has named.
  int32_t missing_count;
  bool *is_fed;
  bool *is_asked_for;
  tr_tensor_t fetches[];
};

static inline tr_step_t *tr_step_retain(tr_step_t *step) { return (tr_step_t *)tr_retain((tr_object_t *)step); }

static inline const tr_task_t *tr_step_task(const tr_step_t *step, int32_t member) {
  return tr_cluster_view_task(&step->program->session->roster, step->program->shares.items[member].task);
}

// A new reference, or NULL.
tr_step_t *tr_step_find_locked(tr_master_t *master, uint64_t id);

// The member's position, or -1.
int32_t tr_step_find_member_locked(const tr_step_t *step, const tr_peer_t *peer);

// Consumes `status`. The caller holds a reference, and no lock.
void tr_step_fail(tr_step_t *step, tr_status_t status);

// Sends the turn's feeds, and before them the step's start if that is due. The first turn finds the members.
tr_status_t tr_run_call_send(tr_run_call_t *turn, bool is_first);

// Starts the turn's timer, which fails the step and says what it was waiting for.
void tr_run_call_watch_deadline(tr_run_call_t *turn);

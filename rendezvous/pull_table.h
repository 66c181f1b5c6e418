// Where a step's tensors wait until other tasks pull them. Counted, and thread-safe.
//
// A pull may come before the step does, so whoever comes first makes the depot. It lasts while somebody holds it: a
// pull that waits, a run, or the session that keeps it until the step is cleaned up.
// One that only pulls have opened expires, since its step may be over, or may never come.
#pragma once

#include "executor/trace.h"
#include "worker/session.h"

typedef struct {
  tr_object_t object;
  tr_worker_t *worker;
  tr_rendezvous_t rendezvous;
  tr_cancel_t failure;  // Firing it aborts the rendezvous.
  tr_watch_t watch;

  // Guarded by the worker's mutex.
  tr_entry_t entry;
  bool is_cleaned_up;
  bool has_started;
  int unstarted_sweeps;
  tr_list_t place_in_session;
  tr_object_t *partial_run;  // It owns this until it is cleaned up.
  tr_trace_t log;            // The step's pulls from other tasks, while a stock master has logging on.
} tr_pull_table_t;

// Gives a new reference. `keeper` is optional.
tr_status_t tr_pull_table_open(tr_worker_t *worker, uint64_t step_id, tr_worker_session_t *keeper,
                               tr_pull_table_t **out_depot);

// A new reference, or NULL.
tr_pull_table_t *tr_pull_table_find_locked(tr_worker_t *worker, uint64_t step_id);

static inline void tr_pull_table_release(tr_pull_table_t **depot) { tr_release((tr_object_t *)*depot); }
#define TR_AUTO_PULL_TABLE TR_CLEANUP(tr_pull_table_release) tr_pull_table_t

// Opens the depot that a peer wants a tensor from, unless that peer has an earlier life of this task in mind.
tr_status_t tr_pull_table_open_for_pull(tr_worker_t *worker, uint64_t step_id, uint64_t incarnation,
                                        tr_pull_table_t **out_depot);

// Counts one more sweep for the depots whose steps have not started, and ends the pulls of those that have then seen
// more than `max_sweeps`.
void tr_pull_tables_expire(tr_worker_t *worker, int max_sweeps);

// These borrow `reason`, with which the depots' runs and pulls end.
void tr_pull_tables_clean_up_kept(tr_worker_session_t *keeper, tr_status_t reason);
void tr_pull_tables_clean_up_all(tr_worker_t *worker, tr_status_t reason);

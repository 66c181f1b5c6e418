// A step as the master sees it: one run of a prepared graph on all its tasks. It is counted and thread-safe. Release it
// with no lock held.
//
// A client takes part through run calls (master/run_call.h). The first failure from anywhere aborts the step on every
// task, and is what the client gets. That may be a task's error, a lost link, a cancel, a deadline or the session's
// end. Tasks do not pass errors to each other, so the first failure is the root cause. If it is about a task, its
// origin names that task.
#pragma once

#include "master/run_call.h"

typedef struct tr_step tr_step_t;

static inline void tr_step_release(tr_step_t **step) { tr_release((tr_object_t *)*step); }
#define TR_AUTO_STEP TR_CLEANUP(tr_step_release) tr_step_t

uint64_t tr_step_id(const tr_step_t *step);
const tr_prepared_graph_t *tr_step_prepared_graph(const tr_step_t *step);

// Adds a run call to the step. The first call waits for the graph's preparation. This never blocks, and calls `done`
// exactly once, on any thread, perhaps before it returns.
void tr_step_run(tr_step_t *step, tr_run_call_t *call);

// ---- For the master's other modules ----

// Keeps all steps that a master has in flight, and routes the tasks' packets to them.
typedef struct tr_step_manager tr_step_manager_t;
struct tr_step_monitor;

// Borrows `options` and `monitor`. Registers with the links' dispatcher, for the steps' packets and for lost links.
tr_status_t tr_step_manager_create(const tr_master_options_t *options, struct tr_step_monitor *monitor,
                                   tr_step_manager_t **out_manager);

// Call this once the links are closed and all steps have been released.
void tr_step_manager_destroy(tr_step_manager_t *manager);

// Creates a step, which stays in flight until its last run call or its session ends. Fails if the session is closed, or
// if the master has `max_steps` in flight. Release `*out_step` whatever the result.
tr_status_t tr_step_create(tr_step_manager_t *manager, tr_prepared_graph_t *prepared, tr_step_t **out_step);

// Finds a partial run of the session by its handle. Release `*out_step` whatever the result.
tr_status_t tr_step_find_partial(tr_step_manager_t *manager, const tr_session_t *session, const char *handle,
                                 tr_step_t **out_step);

// Fails all steps of a session that has been marked closed. Borrows `reason`.
void tr_step_manager_fail_session(tr_step_manager_t *manager, const tr_session_t *session, tr_status_t reason);

// Adds the steps in flight to the report.
void tr_step_manager_report(tr_step_manager_t *manager, tr_report_t *report);

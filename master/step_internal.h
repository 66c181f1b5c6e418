// The step manager keeps all steps that a master has in flight, and routes the tasks' packets to them. Thread-safe.
#pragma once

#include "master/step.h"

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

// Fails all steps of a session that has been marked closed, oldest first. Borrows `reason`.
void tr_step_manager_fail_session(tr_step_manager_t *manager, const tr_session_t *session, tr_status_t reason);

// Adds the steps in flight to the report.
void tr_step_manager_report(tr_step_manager_t *manager, tr_report_t *report);

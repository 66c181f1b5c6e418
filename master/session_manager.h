// Keeps a master's open sessions, and closes them: closing a session fails its steps and drops its prepared graphs.
// Thread-safe.
//
// A client's session was opened through MasterService. An internal session belongs to code in this process, such as a
// job, and only that code closes it.
#pragma once

#include "master/graph_cache.h"
#include "master/step_internal.h"

typedef struct tr_session_manager tr_session_manager_t;

// Borrows all that it is given.
tr_status_t tr_session_manager_create(const tr_master_options_t *options, tr_graph_cache_t *graphs,
                                      tr_step_manager_t *steps, tr_session_manager_t **out_manager);

// Call this once all sessions are closed.
void tr_session_manager_destroy(tr_session_manager_t *manager);

// Opens a session that has just been created, and keeps a reference to it until it is closed. Fails if the manager has
// been stopped, or if `max_sessions` are open.
tr_status_t tr_session_manager_add(tr_session_manager_t *manager, tr_session_t *session, bool is_internal);

// Gives a new reference, and counts as a use of the session. An unknown handle gives ABORTED, which tells TensorFlow's
// clients to make a new session.
tr_status_t tr_session_manager_find(tr_session_manager_t *manager, const char *handle, tr_session_t **out_session);

// Consumes `reason`, with which the session's steps fail. Does nothing more if the session is not open.
void tr_session_manager_close(tr_session_manager_t *manager, tr_session_t *session, tr_status_t reason);

// Closes the sessions of all clients, and leaves the internal ones open. Consumes `reason`.
void tr_session_manager_close_clients(tr_session_manager_t *manager, tr_status_t reason);

// Refuses new sessions from now on, and closes those of all clients with UNAVAILABLE.
void tr_session_manager_stop(tr_session_manager_t *manager);

// Calls `visit` for each open session, under the manager's lock. So `visit` must not send, close or release anything.
typedef void tr_session_visit_fn(void *context, tr_session_t *session, bool is_internal);
void tr_session_manager_visit(tr_session_manager_t *manager, tr_session_visit_fn *visit, void *context);

// Adds the number of open sessions to the report.
void tr_session_manager_report(tr_session_manager_t *manager, tr_report_t *report);

// The master keeps sessions, prepares their graphs, and drives their steps on the tasks. Clients reach it through
// TensorFlow's MasterService, and code in this process, such as jobs and eager functions, through this header.
// Thread-safe.
//
// Its modules, each of which uses only those listed before it (see master/BUILD):
//
//   tf_compat/       talks to stock tasks, through TensorFlow's WorkerService
//   cluster_view     the tasks that a session can use
//   fan_out          sends a request to several tasks, and gathers the replies
//   session          a session's config and graph, and which tasks know it (session_tasks)
//   prepared_graph   the partitions of one signature, registered with their tasks (preparation)
//   graph_cache      each session's prepared graphs and callables
//   step             runs a prepared graph (step_tasks, partial_run), and shows how that goes (step_monitor)
//   session_manager  the open sessions; closing one ends its steps and drops its graphs
//   expiry           closes idle sessions, and keeps the tasks from closing live ones
//   service          the methods of MasterService
#pragma once

#include "master/options.h"
#include "master/step.h"

typedef struct tr_master tr_master_t;

// Adds MasterService's methods to the listener, and the master's packets to the links' dispatcher. Whatever the result,
// stop and destroy `*out_master` unless it is NULL.
tr_status_t tr_master_create(const tr_master_options_t *options, tr_listener_t *listener, tr_master_t **out_master);

// Closes the sessions of all clients with UNAVAILABLE, and refuses new sessions.
void tr_master_stop(tr_master_t *master);

// Call this once the master is stopped, its internal sessions are released, its links are closed, its calls are
// answered and the blocking streams are drained.
void tr_master_destroy(tr_master_t *master);

// Returns the limits, with the defaults filled in.
tr_master_limits_t tr_master_limits(const tr_master_t *master);

// Returns NULL if the master is no task of the cluster.
const tr_task_t *tr_master_own_task(const tr_master_t *master);

// Opens an internal session, which is one for this process's own use, and gives a new reference. It does not expire,
// and neither Reset nor tr_master_stop closes it. This may take long.
tr_status_t tr_master_open_session(tr_master_t *master, const Tensorflow__CreateSessionRequest *request,
                                   tr_session_options_t options, tr_session_t **out_session);

// Consumes `reason`, with which the session's running steps fail. Closing a closed session does nothing.
void tr_master_close_session(tr_master_t *master, tr_session_t *session, tr_status_t reason);

// Finds the session's prepared graph that has the signature and the flags of `spec`, or starts to prepare it. Release
// `*out_prepared` whatever the result.
tr_status_t tr_master_prepare_graph(tr_master_t *master, tr_session_t *session, const tr_prepared_graph_spec_t *spec,
                                    tr_prepared_graph_t **out_prepared);

// Creates a step for tr_step_run. The graph need not be ready yet. Release `*out_step` whatever the result.
tr_status_t tr_master_create_step(tr_master_t *master, tr_prepared_graph_t *prepared, tr_step_t **out_step);

// Does what RunCallable does, for a client in this process that has the callable's handle. The call must have all the
// callable's feeds, in order, and may share them with the client: those that the step could keep are replaced by
// copies. It calls `done` as tr_step_run does.
void tr_master_run_callable(tr_master_t *master, const char *session_handle, int64_t handle, tr_run_call_t *call);

// Adds the number of sessions, the steps in flight, and the counts of the steps that have ended.
void tr_master_report(tr_master_t *master, tr_report_t *report);

// From now on, traces one step in each period for the timeline, even if nobody asks for it.
void tr_master_sample_every(tr_master_t *master, int64_t period);

// Gives the timeline of the last traced step in `arena`, or NULL. Unless that trace is fresh, it first has the next
// step traced, and waits a moment for it if steps are coming quickly.
tr_status_t tr_master_timeline(tr_master_t *master, tr_arena_t *arena, Tryst__V1__Timeline **out_timeline);

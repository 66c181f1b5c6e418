// The open sessions of a worker, by id, and what the worker's other modules need of a session. Thread-safe.
//
// A session has one of three kinds of owner. A Tryst master has a link to this task, and its session expires if that
// link breaks and the master does not come back on a new one. A stock master has no link, so it is polled for signs of
// life. An eager context closes its sessions itself.
#pragma once

#include "worker/env.h"
#include "worker/sent_constants.h"
#include "worker/session.h"

typedef struct tr_session_table tr_session_table_t;

// Registers TR_PACKET_LEAVE, so no link may be open yet. Borrows `env`.
tr_status_t tr_session_table_create(const tr_worker_env_t *env, tr_session_table_t **out_table);

// Closes the sessions that are still open.
void tr_session_table_destroy(tr_session_table_t *table);

// Makes a session that is not in the table yet, and ignores the spec's id. Even if this fails, it may give a reference
// for the caller to release.
tr_status_t tr_worker_session_create(tr_session_table_t *table, const tr_worker_session_spec_t *spec,
                                     tr_worker_session_t **out_session);

// Makes an isolated session the owner of its collectives and transfers. Call it before the session is added. `id` is
// the same on all its tasks. `job` is the id of the job that it is an attempt of, or empty. `name` is for messages.
void tr_worker_session_set_owner(tr_worker_session_t *session, uint64_t id, const char *job, const char *name);

// A master that has no link to this task. Its maker may put further fields behind this one.
typedef struct {
  // Asks the master for a sign of life, without blocking, and calls tr_worker_session_keep_alive if one comes. It is
  // NULL for a master that cannot be asked, whose session then never expires.
  void (*poll)(tr_worker_session_t *session);
} tr_polled_master_t;

// Call this before the session is added. The session frees `master` with tr_free.
void tr_worker_session_set_polled_master(tr_worker_session_t *session, tr_polled_master_t *master);

// NULL unless one has been set.
tr_polled_master_t *tr_worker_session_polled_master(const tr_worker_session_t *session);

// Adds `session` unless the id is taken. Returns a new reference to the session that has the id afterwards.
tr_worker_session_t *tr_session_table_add(tr_session_table_t *table, uint64_t id, tr_worker_session_t *session);

// Creates and adds a session, as tr_worker_session_open describes.
tr_status_t tr_session_table_open(tr_session_table_t *table, const tr_worker_session_spec_t *spec,
                                  tr_worker_session_t **out_session);

// Returns a new reference, or NULL.
tr_worker_session_t *tr_session_table_find(tr_session_table_t *table, uint64_t id);

// The ABORTED for a session that a Tryst master expects to find here.
tr_status_t tr_worker_session_missing(const tr_worker_env_t *env);

// Closes the sessions for which `matches` holds. That function is called under the table's lock.
void tr_session_table_close_if(tr_session_table_t *table,
                               bool (*matches)(const tr_worker_session_t *session, void *context), void *context);

// Counts one more sweep for each session whose master may be gone, and polls that master if it has no link. Closes the
// sessions that have then seen more than `max_sweeps`, which may take long.
void tr_session_table_expire(tr_session_table_t *table, int max_sweeps);

// Whether an open session belongs to an eager context.
bool tr_session_table_has_eager_session(tr_session_table_t *table);

// Sends TR_PACKET_LOST to the Tryst master of each session whose cluster has a task at `address`. Borrows `reason`.
void tr_session_table_report_lost_link(tr_session_table_t *table, const char *address, tr_status_t reason);

// Notes that the session's Tryst master uses this link. A link that has broken does not replace another, which may be
// newer. Takes no lock if the session has that link already.
void tr_worker_session_set_link(tr_worker_session_t *session, tr_peer_t *master);

// Notes a sign of life from the session's master, so that the count of sweeps starts again.
void tr_worker_session_keep_alive(tr_worker_session_t *session);

// Replaces the settings of a session that has no partition yet.
tr_status_t tr_worker_session_configure(tr_worker_session_t *session, const Tensorflow__ConfigProto *config);

const tr_worker_env_t *tr_worker_session_env(const tr_worker_session_t *session);

// The stateful kernels that the session's partitions share.
tr_kernel_cache_t *tr_worker_session_kernels(tr_worker_session_t *session);

tr_sent_constants_t *tr_worker_session_constants(tr_worker_session_t *session);

// A token that fires when the session is closed.
tr_cancel_t *tr_worker_session_closed(tr_worker_session_t *session);

// Gives a new reference to a step's pull table. The session keeps the table until the step is cleaned up or the session
// is closed. Fails with ABORTED if the session is closed already.
tr_status_t tr_worker_session_open_pull_table(tr_worker_session_t *session, uint64_t step_id,
                                              tr_pull_table_t **out_table);

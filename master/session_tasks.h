// Tracks which tasks know one session, and tells them when it ends. A task learns of a session when the first partition
// is registered there. Tasks are named by their positions in the session's cluster view. Thread-safe.
#pragma once

#include "master/cluster_view.h"
#include "master/sent_constants.h"
#include "master/session_internal.h"
#include "master/tf_compat/session.h"

typedef struct tr_session_tasks tr_session_tasks_t;

// Borrows all that the arguments point to. `versions` is that of the session's first GraphDef, or NULL.
tr_status_t tr_session_tasks_create(const tr_master_options_t *options, const tr_cluster_view_t *view,
                                    uint64_t session_id, const Tensorflow__ConfigProto *config,
                                    Tensorflow__VersionDef *versions, tr_session_tasks_t **out_tasks);

// Tells each task that may know the session to close it. No other request of the session may be under way.
void tr_session_tasks_destroy(tr_session_tasks_t *tasks);

tr_known_constants_t *tr_session_tasks_constants(tr_session_tasks_t *tasks);

// Returns the session as stock tasks see it.
const tr_stock_session_t *tr_session_tasks_stock_session(const tr_session_tasks_t *tasks);

// Call this before sending a request that may create the session on the task. Returns whether the task has confirmed
// the session before, and so should still know it.
bool tr_session_tasks_note_request(tr_session_tasks_t *tasks, int32_t task, bool is_stock);

// Call this when such a request has succeeded.
void tr_session_tasks_note_confirmed(tr_session_tasks_t *tasks, int32_t task);

// Whether the task was a stock one at the last such request.
bool tr_session_tasks_is_stock(tr_session_tasks_t *tasks, int32_t task);

// Notes that the link to `address` has broken. Returns whether the session must now be claimed on some task, which is
// so for each Tryst task that has confirmed it and whose link has broken since the last claim.
bool tr_session_tasks_note_lost_link(tr_session_tasks_t *tasks, const char *address);

// Returns whether the session must be claimed on the task, and takes it that the caller does so.
bool tr_session_tasks_take_claim(tr_session_tasks_t *tasks, int32_t task);

// Sends TR_PACKET_LEAVE to each Tryst task that may know the session.
void tr_session_tasks_send_leave(tr_session_tasks_t *tasks);

// Tells the task to close another session, the one with this id. Waits for a task that has not started yet.
void tr_session_tasks_evict(const tr_session_tasks_t *tasks, int32_t task, uint64_t other_id);

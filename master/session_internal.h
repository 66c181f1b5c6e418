// What the master's own modules do with a session, beyond master/session.h.
#pragma once

#include "master/session.h"

// Reads a CreateSessionRequest, and imports and places its graph, which may take long. Borrows `master`. Release
// `*out_session` whatever the result.
tr_status_t tr_session_create(const tr_master_options_t *master, tr_reader_t request, tr_session_options_t options,
                              tr_session_t **out_session);

// Serves ExtendSession, which may take long. `request` lives in `arena`, whose memory the session takes over. Fails
// with ABORTED if the request's graph version is not the current one.
tr_status_t tr_session_extend(tr_session_t *session, const Tensorflow__ExtendSessionRequest *request, tr_arena_t *arena,
                              int64_t *out_version);

// Makes the graph that a step with this signature runs: extracted, lowered, checked and placed. The graph lives in
// `arena`, which must not be guarded. Sets each feed's dtype if the graph tells it. This excludes tr_session_extend and
// may wait long for it, so call it only on a blocking stream.
tr_status_t tr_session_build_step_graph(tr_session_t *session, const tr_signature_t *signature, tr_arena_t *arena,
                                        tr_graph_t *out_graph, tr_dtype_t *out_feed_dtypes);

const tr_master_options_t *tr_session_master_options(const tr_session_t *session);
struct tr_session_tasks *tr_session_tasks(const tr_session_t *session);

// Returns the name in the session's metadata, or an empty one.
const char *tr_session_name(const tr_session_t *session);

// Returns a log event that names the master's task and the session.
tr_log_event_t tr_session_log_event(const tr_session_t *session, tr_log_level_t level);

// A module that keeps things of a session checks that it is open, and adds the thing, under its own lock. Closing marks
// the session first, and then takes that lock to remove the things. So nothing is added after the removal.
void tr_session_mark_closed(tr_session_t *session);
bool tr_session_is_closed(const tr_session_t *session);

// Fails with CANCELLED if the session is closed.
tr_status_t tr_session_check_open(const tr_session_t *session);

// Restarts the count of the session's idle periods.
void tr_session_touch(tr_session_t *session);

// A session is not idle between tr_session_begin_call and tr_session_end_call. Calls may overlap.
void tr_session_begin_call(tr_session_t *session);
void tr_session_end_call(tr_session_t *session);

// Says that another period has passed, and returns how many have ended since the session was last used. Idleness is
// counted this way so that using a session does not have to read the clock.
int32_t tr_session_count_idle_period(tr_session_t *session);

// Keeps the prepared graphs of all open sessions. RunStep finds them by signature, and RunCallable by handle.
// Thread-safe.
//
// A graph whose preparation fails leaves the cache, since the next attempt may succeed: the session's graph may have
// been extended, or a task may have come back. Steps go on with a graph that has left the cache.
#pragma once

#include "master/fan_out.h"
#include "master/prepared_graph.h"

typedef struct tr_graph_cache tr_graph_cache_t;

// The RunOptions that the master acts on when it runs a step.
typedef struct {
  int64_t timeout_in_ms;  // Zero or less for none.
  bool is_traced;
} tr_step_options_t;

// `options` may be NULL.
static inline tr_step_options_t tr_step_options_read(const Tensorflow__RunOptions *options) {
  if (!options) return (tr_step_options_t){0};
  return (tr_step_options_t){options->timeout_in_ms,
                             options->trace_level != TENSORFLOW__RUN_OPTIONS__TRACE_LEVEL__NO_TRACE};
}

// Borrows `fan_outs`.
tr_status_t tr_graph_cache_create(tr_fan_outs_t *fan_outs, tr_graph_cache_t **out_cache);

// Call this once all sessions have been dropped, and all preparations have ended.
void tr_graph_cache_destroy(tr_graph_cache_t *cache);

// Finds the graph that has this spec, or starts to prepare it. Fails with CANCELLED if the session is closed. Release
// `*out_prepared` whatever the result.
tr_status_t tr_graph_cache_prepare(tr_graph_cache_t *cache, tr_session_t *session, const tr_prepared_graph_spec_t *spec,
                                   tr_prepared_graph_t **out_prepared);

// Starts to prepare a new graph, which is found only by its handle. Each session counts its handles from 0. Fails with
// CANCELLED if the session is closed. Release `*out_prepared` whatever the result.
tr_status_t tr_graph_cache_add_callable(tr_graph_cache_t *cache, tr_session_t *session,
                                        const tr_prepared_graph_spec_t *spec, tr_step_options_t options,
                                        int64_t *out_handle, tr_prepared_graph_t **out_prepared);

// Gives a new reference, and the options that the callable was added with.
tr_status_t tr_graph_cache_find_callable(tr_graph_cache_t *cache, const tr_session_t *session, int64_t handle,
                                         tr_step_options_t *out_options, tr_prepared_graph_t **out_prepared);

// Does nothing if the session has no such callable.
void tr_graph_cache_drop_callable(tr_graph_cache_t *cache, const tr_session_t *session, int64_t handle);

// Drops all graphs of a session that has been marked closed.
void tr_graph_cache_drop_session(tr_graph_cache_t *cache, const tr_session_t *session);

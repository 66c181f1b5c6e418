// What the master's own modules do with a prepared graph, beyond master/prepared_graph.h.
#pragma once

#include "master/prepared_graph.h"

struct tr_fan_outs;

// Copies `spec`, and retains the session. Release `*out_prepared` whatever the result. The tasks will know the
// partitions by `id`.
tr_status_t tr_prepared_graph_create(struct tr_fan_outs *fan_outs, tr_session_t *session, uint64_t id,
                                     const tr_prepared_graph_spec_t *spec, tr_prepared_graph_t **out_prepared);

// Starts the preparation on a blocking stream, so the caller may hold a lock. `creator` is told of the outcome first,
// before any other waiter can learn of it.
void tr_prepared_graph_start(tr_prepared_graph_t *prepared, tr_prepared_graph_waiter_t *creator);

uint64_t tr_prepared_graph_id(const tr_prepared_graph_t *prepared);
tr_session_t *tr_prepared_graph_session(const tr_prepared_graph_t *prepared);

// Read the result only after a waiter has been told that the preparation has succeeded. It does not change any more.
const tr_partitioned_graph_t *tr_prepared_graph_result(const tr_prepared_graph_t *prepared);

// Appends what the preparation is waiting for, as the text of a deadline error.
void tr_prepared_graph_describe_wait(const tr_prepared_graph_t *prepared, tr_buf_t *text);

// Whether a step might keep a feed's buffer after it has ended. That is assumed until the preparation has ended.
bool tr_prepared_graph_may_keep_feeds(tr_prepared_graph_t *prepared);

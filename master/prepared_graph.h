// A prepared graph is what one combination of a session's feeds, fetches and targets becomes: partitions that are
// registered with their tasks, ready to run any number of steps. It is prepared once, in the background. It is counted
// and thread-safe. The tasks drop the partitions when its last reference goes, so release it with no lock held.
#pragma once

#include "master/partitioned_graph.h"
#include "master/session.h"

typedef struct tr_prepared_graph tr_prepared_graph_t;

// The caller owns this, sets `ready`, and keeps it alive until `ready` starts.
typedef struct tr_prepared_graph_waiter {
  tr_list_t link;  // Private to the prepared graph.
  // Consumes `status`, which is the outcome of the preparation. Runs on any thread, with no lock held.
  void (*ready)(struct tr_prepared_graph_waiter *waiter, tr_status_t status);
} tr_prepared_graph_waiter_t;

static inline tr_prepared_graph_t *tr_prepared_graph_retain(tr_prepared_graph_t *prepared) {
  return (tr_prepared_graph_t *)tr_retain((tr_object_t *)prepared);
}
static inline void tr_prepared_graph_release(tr_prepared_graph_t **prepared) { tr_release((tr_object_t *)*prepared); }
#define TR_AUTO_PREPARED_GRAPH TR_CLEANUP(tr_prepared_graph_release) tr_prepared_graph_t

const tr_prepared_graph_spec_t *tr_prepared_graph_spec(const tr_prepared_graph_t *prepared);

static inline const tr_signature_t *tr_prepared_graph_signature(const tr_prepared_graph_t *prepared) {
  return &tr_prepared_graph_spec(prepared)->signature;
}

// Calls the waiter's `ready` exactly once, when the preparation has ended. That may be before this returns.
void tr_prepared_graph_await(tr_prepared_graph_t *prepared, tr_prepared_graph_waiter_t *waiter);

// ---- For the master's other modules ----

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

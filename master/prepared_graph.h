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

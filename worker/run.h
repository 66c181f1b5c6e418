// One run of a keyed partition. Counted, and thread-safe.
#pragma once

#include "worker/partition.h"

typedef struct {
  tr_object_t object;
  tr_worker_partition_t *partition;
  tr_pull_table_t *depot;      // Optional.
  tr_rendezvous_t rendezvous;  // For its feeds, its fetches, and edges that stay on this task.
  tr_trace_t trace;            // Complete once it has ended.

  tr_cancel_t cancel;  // The rest is private.
  tr_watch_t own_watch, depot_watch, call_watch;
  tr_transport_t transport;
  tr_context_t context;
  tr_waits_t awaited;
  tr_list_t place_in_worker;  // From its start to its end.
  tr_partition_call_t *call;
} tr_keyed_run_t;

// A run that has no call shows its success by a dead tensor under this key, and its failure by aborting its rendezvous.
#define TR_END_OF_RUN ((tr_key_t){0})

// The run retains the partition and the depot. It needs a depot if the partition has pulled edges.
tr_status_t tr_keyed_run_create(tr_worker_partition_t *partition, uint64_t step_id, tr_pull_table_t *depot,
                                tr_keyed_run_t **out_run);

static inline void tr_keyed_run_release(tr_keyed_run_t **run) { tr_release((tr_object_t *)*run); }
#define TR_AUTO_KEYED_RUN TR_CLEANUP(tr_keyed_run_release) tr_keyed_run_t

// At most once. `call` is optional.
void tr_keyed_run_start(tr_keyed_run_t *run, tr_partition_call_t *call, bool is_traced);

// Consumes `status`. Does nothing to a run that is being destroyed.
void tr_keyed_run_fail(tr_keyed_run_t *run, tr_status_t status);

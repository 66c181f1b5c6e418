// One run of a partition: this task's part in one step. Counted, and thread-safe.
//
// The same object serves pushed and pulled steps. A driver makes the run, binds it to a partition, starts it, and hears
// how it ends. The drivers are worker/pushed_step.c, worker/direct_run.c and worker/tf_compat/run_graph.c.
#pragma once

#include "rendezvous/step_transport.h"
#include "worker/partition_internal.h"

typedef struct tr_worker_run tr_worker_run_t;

// The functions are called on any thread with no lock held, and only `on_end` is required.
typedef struct {
  size_t size;  // Of the driver's struct, which starts with a tr_worker_run_t and is otherwise zeroed.

  // Called at the first failure, while kernels may still be running. That may be before the start or after the end.
  void (*on_failure)(tr_worker_run_t *run);
  // Called when all nodes have run without a failure, to hand on the results. Its own failure fails the run.
  tr_status_t (*on_success)(tr_worker_run_t *run);
  // Called exactly once for a run that has started, when no node is running any more. Consumes `status`.
  void (*on_end)(tr_worker_run_t *run, tr_status_t status);
  // Called when the last reference has gone, to free what the driver's fields own.
  void (*deinit)(tr_worker_run_t *run);
} tr_run_driver_t;

struct tr_worker_run {
  tr_object_t object;
  const tr_worker_env_t *env;
  tr_context_t context;
  tr_cancel_t cancel;          // Fires at the first failure, and has its reason. Use tr_worker_run_fail to fire it.
  tr_rendezvous_t rendezvous;  // For feeds, pushed tensors, and edges that stay on this task.
  tr_waits_t waits;
  tr_trace_t trace;                  // It is complete once the run has ended.
  tr_worker_partition_t *partition;  // NULL until the run is bound.
  tr_pull_table_t *pull_table;       // Optional.

  // Private.
  const tr_run_driver_t *driver;
  tr_step_transport_t transport;
  tr_watch_t cancel_watch;
  bool is_pulled;  // tr_worker_run_create_pulled has made it.
  tr_watch_t pull_table_watch;
  tr_listed_run_t listing;
};

static inline void tr_worker_run_release(tr_worker_run_t **run) { tr_release((tr_object_t *)*run); }
#define TR_AUTO_WORKER_RUN TR_CLEANUP(tr_worker_run_release) tr_worker_run_t

// Makes a run that has no partition yet, so that tensors can arrive in its rendezvous before its step starts. The run
// counts as work in progress until it is destroyed, so this fails once the worker is stopping. Takes no lock that
// another run takes.
tr_status_t tr_worker_run_create(const tr_worker_env_t *env, uint64_t step_id, const tr_run_driver_t *driver,
                                 tr_worker_run_t **out_run);

// Binds a run from tr_worker_run_create to the partition of a Tryst master, and consumes the reference to that. The
// fetches go to `master`, which the driver keeps alive. No clean-up call follows such a step, so a send on a pulled
// edge waits until its tensor has been pulled.
tr_status_t tr_worker_run_bind(tr_worker_run_t *run, tr_worker_partition_t *partition, tr_peer_t *master);

// Makes a run of a partition whose edges are all pulled, and retains the partition and the table. The table is
// optional if the partition has no edge to another task. The run and the table fail together, so a failure reaches the
// step's other runs on this task and those who pull from it. The run is on the status page from its start to its end.
tr_status_t tr_worker_run_create_pulled(tr_worker_partition_t *partition, uint64_t step_id, tr_pull_table_t *table,
                                        const tr_run_driver_t *driver, tr_worker_run_t **out_run);

// The arrays stay alive until the run has ended.
typedef struct {
  tr_tracing_t tracing;
  const tr_tensor_t *args;  // For _Arg nodes.
  int32_t arg_count;
  tr_tensor_t *results;  // For _Retval nodes. They start empty, and a dead one stays so.
  int32_t result_count;
} tr_worker_run_options_t;

// Never blocks, and may be called only once. A run that has failed already ends without running a node, and need not
// be bound. The run holds a reference to itself until it has ended.
void tr_worker_run_start(tr_worker_run_t *run, const tr_worker_run_options_t *options);

// Consumes `status`. Only the first failure counts. Does nothing to a run that is being destroyed.
void tr_worker_run_fail(tr_worker_run_t *run, tr_status_t status);

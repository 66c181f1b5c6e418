// A task's part in a master's session or in an eager context: a cluster, resources, functions and settings. Counted.
#pragma once

#include "executor/functions.h"
#include "executor/services.h"
#include "worker/worker.h"

typedef struct {
  tr_object_t object;
  tr_worker_t *worker;  // From here to `max_shard_threads`, nothing changes once it has a partition.
  tr_cluster_t cluster;
  int32_t task;  // This one's position in the cluster. Its name there need not be the one that it was started with.
  tr_services_t services;
  tr_resources_t *resources;
  tr_functions_t *functions;
  tr_optimizer_options_t optimizer;
  tr_schedule_options_t schedule;
  int max_parallel_nodes;
  int max_shard_threads;

  // The rest is private.
  bool owns_resources;
  tr_kernel_cache_t stateful_kernels;
  struct tr_stock_master *stock_master;  // If such a one has made it.
  tr_entry_t entry;                      // From here on, the worker's mutex is the guard.
  tr_list_t partitions;
  tr_list_t depots;
  tr_peer_t *master;  // The link that it last used, if a Tryst master has made it.
  int orphan_sweeps;  // That have found no sign of its master.
  bool is_closed;
} tr_worker_session_t;

typedef struct {
  uint64_t id;          // No other session of the worker may have it. Zero gives a random one.
  const char *cluster;  // As tr_cluster_parse reads it. graph/cluster_def.h makes that of a ClusterDef.
  const char *task;     // "worker:1". If it is NULL, `position` says which task this is.
  int32_t position;
  const Tensorflow__ConfigProto *config;  // Optional.
  bool is_isolated;                       // It makes resources of its own, which end with it.
  tr_resources_t *resources;              // Otherwise it retains these, or by default the worker's.
} tr_worker_session_spec_t;

// Borrows nothing of the spec.
tr_status_t tr_worker_session_open(tr_worker_t *worker, const tr_worker_session_spec_t *spec,
                                   tr_worker_session_t **out_session);

// Makes an isolated session the owner of its collectives and transfers, before it is added to its worker. `id` is the
// same on all its tasks. `job` is the id of the job that it is an attempt of, or empty. `name` is for messages.
void tr_worker_session_set_owner(tr_worker_session_t *session, uint64_t id, const char *job, const char *name);

// The session with this id is ending. It gives up its places in groups, and what it has parked if it is a job's.
void tr_worker_leave_exchanges(tr_worker_t *worker, uint64_t id);

// The same for the jobs whose master was at the other end of this link. Borrows `reason`.
void tr_worker_lose_jobs(tr_worker_t *worker, tr_peer_t *master, tr_status_t reason);

// Cleans up the steps that it has run or sent in, refuses new ones, and drops the reference that opening gave.
void tr_worker_session_close(tr_worker_session_t *session);

static inline void tr_worker_session_release(tr_worker_session_t **session) { tr_release((tr_object_t *)*session); }
#define TR_AUTO_WORKER_SESSION TR_CLEANUP(tr_worker_session_release) tr_worker_session_t

static inline const tr_task_t *tr_worker_session_task(const tr_worker_session_t *session) {
  return &session->cluster.tasks.items[session->task];
}

// Fills in what a step's context takes from its session.
static inline void tr_worker_session_equip(const tr_worker_session_t *session, tr_context_t *context) {
  context->device_name = tr_worker_session_task(session)->device;
  context->resources = session->resources;
  context->services = &session->services;
  context->max_shard_threads = session->max_shard_threads;
}

// A task's part in a master's session or in an eager context: a cluster, resources, functions and settings.
// Counted, and thread-safe. worker/session_internal.h has what only the worker's own modules do with a session.
#pragma once

#include "executor/functions.h"
#include "executor/services.h"

// Only worker/session.c makes these. The fields do not change once the session has a partition.
typedef struct {
  tr_object_t object;
  tr_cluster_t cluster;
  int32_t task;  // This task's position in the cluster. Its name there need not be the one that it was started with.
  tr_services_t services;
  tr_resources_t *resources;
  tr_functions_t *functions;
  tr_optimizer_options_t optimizer;
  tr_schedule_options_t schedule;
  int max_parallel_nodes;
  int max_shard_threads;
} tr_worker_session_t;

typedef struct {
  uint64_t id;          // No other session of the worker may have it. Zero gives a random one.
  const char *cluster;  // As tr_cluster_parse reads it. graph/cluster_def.h makes that text of a ClusterDef.
  const char *task;     // This task in that cluster, such as "worker:1". If it is NULL, `position` counts instead.
  int32_t position;
  const Tensorflow__ConfigProto *config;  // Optional.
  bool is_isolated;                       // The session makes resources of its own, which end with it.
  tr_resources_t *resources;  // A session that is not isolated retains these, or the task's if this is NULL.
} tr_worker_session_spec_t;

// Cleans up the steps that the session has run or sent in, makes it refuse new ones, and releases its registered
// partitions. Consumes the caller's reference. Accepts NULL, and a session that is closed already.
void tr_worker_session_close(tr_worker_session_t *session);

static inline void tr_worker_session_release(tr_worker_session_t **session) { tr_release((tr_object_t *)*session); }
#define TR_AUTO_WORKER_SESSION TR_CLEANUP(tr_worker_session_release) tr_worker_session_t

// This task, as the session's cluster names it.
static inline const tr_task_t *tr_worker_session_task(const tr_worker_session_t *session) {
  return &session->cluster.tasks.items[session->task];
}

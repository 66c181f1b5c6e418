// The cluster and the config as a context's client has described them. The client sends a new description, which
// TensorFlow calls a context view, whenever a task restarts, joins or leaves.
#pragma once

#include "proto/eager.pb-c.h"
#include "worker/session.h"
#include "worker/worker.h"

// Reference-counted and immutable.
typedef struct {
  tr_object_t object;
  tr_worker_session_t *session;           // The context's partitions run in this session.
  const tr_cluster_t *cluster;            // It belongs to the session.
  int32_t own_task;                       // This task's position in the cluster.
  const Tensorflow__ConfigProto *config;  // Its `cluster_def` is set to the cluster.
  uint64_t *incarnations;                 // One for each task of the cluster.

  // Private:
  tr_arena_t arena;
  const char *cluster_spec;
} tr_context_view_t;

typedef struct {
  tr_worker_t *worker;
  uint64_t context_id;
  const tr_context_view_t *former;  // NULL for a context's first view.
  tr_resources_t *resources;        // The context's resources. NULL for its first view, whose session creates them.
  const Tensorflow__ServerDef *server;
  Tensorflow__DeviceAttributes *const *devices;
  size_t device_count;
} tr_context_view_spec_t;

// The view shares the session of the former view if the cluster is the same. Otherwise it opens a session, which the
// caller must close in the end. May take long.
tr_status_t tr_context_view_create(const tr_context_view_spec_t *spec, tr_context_view_t **out_view);

static inline const tr_task_t *tr_context_view_task(const tr_context_view_t *view, int32_t position) {
  return &view->cluster->tasks.items[position];
}

static inline const tr_task_t *tr_context_view_own_task(const tr_context_view_t *view) {
  return tr_context_view_task(view, view->own_task);
}

static inline void tr_context_view_release(tr_context_view_t **view) { tr_release((tr_object_t *)*view); }
#define TR_AUTO_CONTEXT_VIEW TR_CLEANUP(tr_context_view_release) tr_context_view_t

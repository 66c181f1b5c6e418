// A cluster view lists the tasks that a session or a call can use, and says which of them is the master itself. It is
// either the master's own cluster, or one that a session propagates through `cluster_def` in its config. The other
// modules name a task by its position in a view.
#pragma once

#include "master/options.h"
#include "proto/config.pb-c.h"

typedef struct {
  const char *spec;  // The cluster as text, in the form that tr_cluster_parse reads.
  const tr_cluster_t *cluster;
  int32_t own_task;    // The master's position in the cluster, or -1.
  bool is_propagated;  // The tasks may then have been started under other names.
} tr_cluster_view_t;

// Returns the view of the master's own cluster.
static inline tr_cluster_view_t tr_cluster_view_of_master(const tr_master_options_t *options) {
  return (tr_cluster_view_t){options->cluster_spec, options->cluster, options->own_task, false};
}

static inline const tr_task_t *tr_cluster_view_task(const tr_cluster_view_t *view, int32_t position) {
  return &view->cluster->tasks.items[position];
}

static inline int32_t tr_cluster_view_count(const tr_cluster_view_t *view) { return view->cluster->tasks.count; }

// Returns NULL if the master is no task of the view.
static inline const tr_task_t *tr_cluster_view_own_task(const tr_cluster_view_t *view) {
  return view->own_task < 0 ? NULL : tr_cluster_view_task(view, view->own_task);
}

// Makes the view of a propagated cluster. The master is the task whose address is `target`, or failing that
// `own_address`. Either may be NULL or start with "grpc://". The view lives in `arena` and in `storage`, which the
// caller deinits whatever the result.
tr_status_t tr_cluster_view_propagate(const Tensorflow__ClusterDef *def, const char *own_address, const char *target,
                                      tr_arena_t *arena, tr_cluster_t *storage, tr_cluster_view_t *out_view);

// Sets one flag for each task, which says whether the task matches one of the device filters or is the master's own.
// Without filters, all tasks are visible.
tr_status_t tr_cluster_view_filter(const tr_cluster_view_t *view, char *const *filters, size_t count,
                                   bool *out_is_visible);

// Chooses the task for nodes that ask for no device. That is the master's own task if there is one, and otherwise the
// choice of tr_choose_default_task, which avoids ps and evaluator tasks.
tr_status_t tr_cluster_view_choose_default(const tr_cluster_view_t *view, const bool *is_visible, int32_t *out_task);

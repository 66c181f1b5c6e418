// The tasks that a session or a call can use: the master's own cluster, or one that a session's config propagates.
#pragma once

#include "graph/cluster.h"
#include "proto/config.pb-c.h"

typedef struct {
  const char *spec;
  const tr_cluster_t *cluster;
  int32_t own_task;    // A position in the cluster, or -1.
  bool is_propagated;  // The tasks may have been started with other names.
} tr_cluster_view_t;

static inline const tr_task_t *tr_cluster_view_task(const tr_cluster_view_t *roster, int32_t position) {
  return &roster->cluster->tasks.items[position];
}

static inline int32_t tr_cluster_view_count(const tr_cluster_view_t *roster) { return roster->cluster->tasks.count; }

// The master is the task that has one of the two addresses, either of which may be NULL or have a scheme. The roster
// lives in `arena` and in `storage`, which is the caller's to deinit whatever the result.
tr_status_t tr_cluster_view_propagate(const Tensorflow__ClusterDef *def, const char *own_address, const char *target,
                                      tr_arena_t *arena, tr_cluster_t *storage, tr_cluster_view_t *out_roster);

// Sets a flag for each task: whether it matches one of the filters, or is the master's own. No filters match all.
tr_status_t tr_cluster_view_filter(const tr_cluster_view_t *roster, char *const *filters, size_t count,
                                   bool *out_is_visible);

// Where nodes go that ask for nothing.
tr_status_t tr_cluster_view_choose_default(const tr_cluster_view_t *roster, const bool *is_visible, int32_t *out_task);

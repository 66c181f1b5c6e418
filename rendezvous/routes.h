// Works out where the sends and receives of one partition lead, and keeps what each route's index stands for.
// Routes are added while the partition is compiled, on one thread. Afterwards any thread may read them.
#pragma once

#include "rendezvous/key.h"
#include "rendezvous/pull.h"

// Start from a zeroed one with `cluster` and `own_task` set. The cluster is borrowed.
typedef struct {
  const tr_cluster_t *cluster;
  int32_t own_task;  // This task's position in the cluster.

  // Private.
  tr_buf_t pushed;  // Of int32_t: the position of each task that the partition pushes to or is pushed from.
  tr_buf_t pulled;  // Of tr_pull_source_t, one for each node that has a pulled route.
  tr_arena_t edge_names;
} tr_routes_t;

void tr_routes_deinit(tr_routes_t *routes);

// Gives the route of a send or a receive whose tensor is pushed. All edges to and from one task share a route. The
// route is local if the other device is on this task, or is not in the cluster.
tr_status_t tr_routes_add_pushed(tr_routes_t *routes, const tr_node_t *node, tr_route_t *out_route);

// Gives the route of a send or a receive whose tensor is pulled, and the number that TensorFlow's key gives its edge.
// The route is local for a feed, for a fetch, and for an edge that does not run between this task and another.
tr_status_t tr_routes_add_pulled(tr_routes_t *routes, const tr_node_t *node, uint64_t *out_edge, tr_route_t *out_route);

static inline int32_t tr_routes_pushed_count(const tr_routes_t *routes) {
  return (int32_t)(routes->pushed.size / sizeof(int32_t));
}

// The task at the other end of the pushed route with this index.
static inline const tr_task_t *tr_routes_pushed_task(const tr_routes_t *routes, int32_t index) {
  return &routes->cluster->tasks.items[((const int32_t *)routes->pushed.data)[index]];
}

static inline bool tr_routes_have_pulled(const tr_routes_t *routes) { return routes->pulled.size > 0; }

// The source of the pulled route with this index. Its `task` is NULL if the route is that of a send.
static inline const tr_pull_source_t *tr_routes_pull_source(const tr_routes_t *routes, int32_t index) {
  return (const tr_pull_source_t *)routes->pulled.data + index;
}

// Finds the task that sends on `edge`. Fails with INVALID_ARGUMENT, in the name of `own_task`, if there is none.
tr_status_t tr_edge_find_sender(const tr_named_edge_t *edge, const tr_cluster_t *cluster, int32_t own_task,
                                const tr_task_t **out_task);

// A compiled partition, and its edges to other tasks. Counted.
//
// An edge is either pushed, over the link, or pulled, as TensorFlow's are. A Tryst master has its edges pushed but for
// those that it marks with the attr `_pulled`, which end on a stock task. Those of any other partition are all pulled.
#pragma once

#include "rendezvous/pull.h"
#include "worker/keyed.h"

struct tr_worker_partition {
  tr_object_t object;
  tr_entry_t entry;  // These two are used if it is registered, and guarded by the worker's mutex.
  tr_list_t place_in_session;
  tr_worker_session_t *session;
  tr_functions_t *functions;
  tr_kernel_cache_t own_kernels;  // Unless it shares the session's.
  bool is_keyed;                  // No Tryst master has made it.
  tr_buf_t original;              // If a stock master has: the GraphDef, which it may ask to see again.
  tr_peers_t peers;
  tr_buf_t routes;        // Of int32_t: for each route of pushed edges, a position in the session's cluster.
  tr_buf_t pulled_edges;  // Of tr_pull_source_t, by TR_ROUTE_PULLED less the route. A send has no task there.
  tr_arena_t edge_names;
  tr_buf_t open_groups;  // Of int32_t: the keys of the collective groups in which other steps count on this one.
  tr_plan_t *plan;
};

static inline void tr_worker_partition_release(tr_worker_partition_t **partition) {
  tr_release((tr_object_t *)*partition);
}
#define TR_AUTO_PARTITION TR_CLEANUP(tr_worker_partition_release) tr_worker_partition_t

static inline int32_t tr_partition_route_count(const tr_worker_partition_t *partition) {
  return (int32_t)(partition->routes.size / sizeof(int32_t));
}

static inline const tr_task_t *tr_partition_route(const tr_worker_partition_t *partition, tr_route_t route) {
  return &partition->session->cluster.tasks.items[((const int32_t *)partition->routes.data)[route]];
}

// A run of the partition has failed. Tells those who may be waiting for its collectives.
void tr_partition_let_down(const tr_worker_partition_t *partition, const tr_context_t *context);

// For the partition's `peers`.
tr_peers_t tr_partition_peers(void);

// What a transport does for a receive whose route is a pulled one. `cancel` is the run's.
void tr_partition_pull(const tr_worker_partition_t *partition, tr_pull_table_t *depot, tr_cancel_t *cancel,
                       tr_recv_t *recv);

typedef struct {
  uint64_t id;
  const Tensorflow__GraphDef *def;  // It lives in `arena`, which the graph's passes go on to use.
  tr_arena_t *arena;
  bool is_keyed;
  bool has_own_kernels;
} tr_registration_t;

tr_status_t tr_worker_register_partition(tr_worker_session_t *session, const tr_registration_t *registration);
void tr_worker_release_partition(tr_worker_t *worker, uint64_t id);

// A new reference, or NULL.
tr_worker_partition_t *tr_worker_find_partition_locked(tr_worker_t *worker, uint64_t id);

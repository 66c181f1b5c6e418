// What the files of the worker share.
#pragma once

#include "base/recent.h"
#include "executor/functions.h"
#include "graph/optimize.h"
#include "proto/link.pb-c.h"
#include "worker/worker.h"

struct tr_worker {
  tr_worker_options_t options;
  uint64_t incarnation;
  tr_resources_t *resources;  // For all sessions but isolated ones.
  tr_timer_t sweep_timer;
  tr_work_t sweep;

  tr_mutex_t mutex;     // Guards the rest.
  tr_table_t sessions;  // These three own their entries, by id.
  tr_table_t partitions;
  tr_table_t steps;
  tr_recent_t failed_steps;
  size_t busy_count;  // Steps and requests in progress.
  tr_condition_t idle;
  bool is_stopping;
};

// Counts work that tr_worker_stop waits for. Fails once the worker is stopping.
tr_status_t tr_worker_begin_work_locked(tr_worker_t *worker);
void tr_worker_end_work(tr_worker_t *worker);

// One master's session, as far as this task takes part in it. Counted.
typedef struct {
  tr_object_t object;
  tr_entry_t entry;
  tr_worker_t *worker;
  tr_cluster_t cluster;
  int32_t task;  // This one's position in the cluster.
  tr_resources_t *resources;
  tr_kernel_cache_t stateful_kernels;
  tr_functions_t *functions;
  tr_optimizer_t optimizer;
  tr_schedule_options_t schedule;
  int max_parallel_nodes;
  int max_shard_threads;
  tr_list_t partitions;  // These three are guarded by the worker's mutex.
  tr_peer_t *master;     // The link that it last used.
  int orphan_sweeps;     // That have found this link broken.
} tr_worker_session_t;

// Gives a new reference to the session that the request names, which it opens if need be.
tr_status_t tr_worker_open_session(tr_worker_t *worker, tr_peer_t *master, const Tryst__V1__RegisterPartition *request,
                                   tr_worker_session_t **out_session);
void tr_worker_close_session(tr_worker_t *worker, uint64_t id);

// The ABORTED for a session that a master expects here.
tr_status_t tr_worker_missing_session(const tr_worker_t *worker);

// A session whose link has broken expires, unless its master uses or claims it over a new one.
void tr_worker_sweep_later(tr_worker_t *worker);
void tr_worker_claim_sessions(tr_worker_t *worker, tr_peer_t *master, const Tryst__V1__ClaimSessions *request);

// Makes `master` the session's link. Returns the former one, to be released outside the lock.
tr_peer_t *tr_worker_session_touch_locked(tr_worker_session_t *session, tr_peer_t *master);

// Tells the masters of all sessions whose cluster has a task at `address`.
void tr_worker_report_lost_link(tr_worker_t *worker, const char *address, tr_status_t reason);

// A compiled partition. Counted.
typedef struct {
  tr_object_t object;
  tr_entry_t entry;
  tr_list_t place_in_session;
  tr_worker_session_t *session;
  tr_peers_t peers;
  tr_buf_t routes;  // Of int32_t: for each route, a position in the session's cluster.
  tr_plan_t *plan;
} tr_worker_partition_t;

static inline int32_t tr_partition_route_count(const tr_worker_partition_t *partition) {
  return (int32_t)(partition->routes.size / sizeof(int32_t));
}

static inline const tr_task_t *tr_partition_route(const tr_worker_partition_t *partition, tr_route_t route) {
  return &partition->session->cluster.tasks.items[((const int32_t *)partition->routes.data)[route]];
}

// The request lives in `arena`, which the graph's passes go on to use.
tr_status_t tr_worker_register_partition(tr_worker_t *worker, tr_peer_t *master,
                                         const Tryst__V1__RegisterPartition *request, tr_arena_t *arena);
void tr_worker_release_partition(tr_worker_t *worker, uint64_t id);

// A new reference, or NULL.
tr_worker_partition_t *tr_worker_find_partition_locked(tr_worker_t *worker, uint64_t id);

// Each handles one kind of packet.
void tr_worker_start_step(tr_worker_t *worker, tr_peer_t *master, const tr_packet_t *packet);
void tr_worker_deliver_tensor(tr_worker_t *worker, tr_packet_t *packet);
void tr_worker_abort_step(tr_worker_t *worker, const tr_packet_t *packet);
void tr_worker_probe_step(tr_worker_t *worker, tr_peer_t *master, const tr_packet_t *packet);

// Fails the steps that `master` started, or with NULL all steps. Borrows `reason`.
void tr_worker_fail_steps(tr_worker_t *worker, const tr_peer_t *master, tr_status_t reason);

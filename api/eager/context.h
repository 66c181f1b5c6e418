// An eager context is a client of EagerService. Its local device is an embedded task, so every tensor is kept and
// every op is run by a task, and a handle here is only the name of a tensor there.
#pragma once

#include "api/graph.h"
#include "base/work.h"
#include "graph/cluster.h"
#include "rpc/grpc/unary.h"
#include "server/security.h"

// What happens to an input that is on another device. These two are in the order of their options' values.
typedef enum { TR_COPY_NEVER, TR_COPY_AND_WARN, TR_COPY_SILENTLY, TR_COPY_ONLY_INT32 } tr_copying_t;
typedef enum { TR_MIRROR_NONE, TR_MIRROR_ALL } tr_mirroring_t;

typedef struct {
  tr_copying_t copying;
  tr_mirroring_t mirroring;
} tr_policies_t;

struct tryst_context {
  tr_arena_t arena;
  uint64_t id;
  tr_policies_t policies;
  pthread_key_t thread_policies;  // A thread's own tr_policies_t, as one of the constants of options.c; or NULL.
  bool has_key;
  bool is_async;
  bool is_soft;
  bool logs_placement;
  int64_t lifetime;  // How long a task keeps the context without a call.

  tr_security_t security;
  tr_server_t *server;
  tr_local_server_t local_servers[2];  // That one, and the zeroed row.
  tr_cluster_t cluster;                // It includes the local task.
  int32_t local_task;
  const char **devices;  // These two go by task.
  uint64_t *incarnations;
  int32_t joined_count;  // The tasks, from the first on, that may have the context.

  tr_event_loop_t *loop;
  tr_timers_t *timers;
  tr_async_client_t *caller;
  tr_timer_t keep_alive;
  tr_cancel_t closing;
  _Atomic int64_t last_op_id;  // Only has to be unique.

  tr_mutex_t graph_mutex;  // Guards `graph`, which has the ops and the functions. These never move.
  tryst_graph_t *graph;

  tr_mutex_t mutex;  // Guards the rest, and whatever changes in handles.
  tr_condition_t changed;
  tr_work_queue_t queue;  // Of chores. These five are for an asynchronous context.
  uint64_t queued_count;
  uint64_t ended_count;
  tr_status_t failure;  // The first since the last wait.
  bool is_spoiled;      // An op without outputs has failed since then.
  pthread_t thread;
  bool has_thread;
};

static inline const tr_task_t *tr_context_task(const tryst_context_t *context, int32_t task) {
  return &context->cluster.tasks.items[task];
}

// `arguments` have `tr_context_flags` and `tr_policy_flags`.
extern const tr_flag_t tr_context_flags[];
extern const tr_flag_t tr_policy_flags[];
tr_status_t tr_context_read_options(tryst_context_t *context, const tr_arguments_t *arguments);

// Those that hold for the calling thread.
tr_policies_t tr_context_policies(const tryst_context_t *context);

// Finds the task for a device's name, which may be partial or NULL. The local one is preferred.
tr_status_t tr_context_find_device(const tryst_context_t *context, const char *device, int32_t *out_task);

// With the mutex held, waits until something changes. DEADLINE_EXCEEDED if `deadline` has passed instead.
tr_status_t tr_context_await_locked(tryst_context_t *context, int64_t deadline);

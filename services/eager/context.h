// One client's state on this task: its view of the cluster, its resources, handles and functions. Counted.
#pragma once

#include "services/eager/definitions.h"
#include "services/eager/handles.h"
#include "services/eager/state.h"
#include "worker/session.h"

// The cluster as the client has last described it. Counted and immutable.
typedef struct {
  tr_object_t object;
  tr_worker_session_t *session;  // It has the cluster, and this task's position in it.
  tr_arena_t arena;
  const char *cluster_spec;
  const Tensorflow__ConfigProto *config;  // Its `cluster_def` is the cluster.
  uint64_t *incarnations;                 // By task.
} tr_view_t;

static inline const tr_task_t *tr_view_task(const tr_view_t *view, int32_t position) {
  return &view->session->cluster.tasks.items[position];
}

// Batches that run one after another. Guarded by the mutex of their context.
typedef struct {
  tr_list_t batches;    // The first is running.
  tr_status_t failure;  // Of an op that had no output to carry it. It is kept until the client waits.
} tr_line_t;

typedef struct {
  tr_object_t object;
  tr_entry_t entry;  // Its hash is the id, which is also the step of ops that run one by one.
  tr_eager_t *eager;
  tr_resources_t *resources;
  tr_handles_t *handles;
  tr_definitions_t definitions;
  tr_cancel_t closing;
  bool is_async;
  int64_t lifetime;               // How long it may go unused, or TR_NEVER.
  _Atomic int64_t last_use_time;  // Relaxed: it orders nothing.
  tr_timer_t timer;
  tr_work_t expiry;

  tr_mutex_t mutex;  // Guards the rest.
  bool is_closed;
  uint64_t view_id;
  tr_view_t *view;
  tr_buf_t sessions;  // Of all its views so far: a peer may still pull a tensor that was sent under a former one.
  tr_line_t line;     // For the unary calls of an asynchronous context.
  tr_table_t routines;
  tr_list_t routines_by_use;  // Those that may be dropped, the latest first.
  int32_t droppable_count;
} tr_eager_context_t;

static inline void tr_eager_context_release(tr_eager_context_t **context) { tr_release((tr_object_t *)*context); }
#define TR_AUTO_EAGER_CONTEXT TR_CLEANUP(tr_eager_context_release) tr_eager_context_t

// These two may take long.
tr_status_t tr_eager_context_create(tr_eager_t *eager, const Tensorflow__Eager__CreateContextRequest *request,
                                    tr_eager_context_t **out_context);
tr_status_t tr_eager_context_update(tr_eager_context_t *context,
                                    const Tensorflow__Eager__UpdateContextRequest *request);

// Gives a new reference, and counts as a use. ABORTED for an unknown id, which tells a client to make it again.
tr_status_t tr_eager_context_find(tr_eager_t *eager, uint64_t id, tr_eager_context_t **out_context);

// A new reference.
tr_view_t *tr_eager_context_view(tr_eager_context_t *context);
uint64_t tr_eager_context_view_id(tr_eager_context_t *context);

// These consume `reason`, with which the work in progress ends. They may take long.
void tr_eager_context_close(tr_eager_context_t *context, tr_status_t reason);
void tr_eager_contexts_close_all(tr_eager_t *eager, tr_status_t reason);

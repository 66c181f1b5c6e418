// TensorFlow's WorkerService, and the sessions that stock masters keep here.
#pragma once

#include "proto/worker.pb-c.h"
#include "worker/partition.h"

// What a session knows of the stock master that made it. It is one block of memory.
typedef struct tr_stock_master {
  tr_mutex_t mutex;    // Guards `is_configured`, and the session's settings until that is set.
  bool is_configured;  // The settings come only with the first graph.
  int32_t position;    // The master's in the session's cluster, or -1 if it cannot be asked whether it lives.
  uint64_t incarnation;
  const char *task;
  char handle[];
} tr_stock_master_t;

tr_status_t tr_stock_session_create(tr_worker_t *worker, const Tensorflow__CreateWorkerSessionRequest *request);
void tr_stock_session_delete(tr_worker_t *worker, const char *handle);

// The request lives in `arena`, which the graph's passes go on to use.
tr_status_t tr_stock_graph_register(tr_worker_t *worker, const Tensorflow__RegisterGraphRequest *request,
                                    tr_arena_t *arena, uint64_t *out_id);

// Gives a new reference. ABORTED if either handle is unknown.
tr_status_t tr_stock_graph_find(tr_worker_t *worker, bool has_session, const char *session_handle,
                                const char *graph_handle, tr_worker_partition_t **out_partition);

// Asks the session's master for a sign of life, which keeps the session from expiring.
void tr_stock_session_check_master(tr_worker_session_t *session);

tr_status_t tr_serve_run_graph(void *worker, tr_request_t *request);

// The sessions and graphs that stock masters keep on this task, by the handles that those masters know. Thread-safe.
//
// A master that never calls CreateWorkerSession uses the default session, whose handle is empty.
#pragma once

#include "proto/worker.pb-c.h"
#include "worker/modules.h"

// Does nothing if the handle is in use. Closes the sessions of the master's earlier incarnations.
tr_status_t tr_stock_worker_session_create(const tr_worker_modules_t *worker,
                                           const Tensorflow__CreateWorkerSessionRequest *request);

// Does nothing for an unknown handle.
void tr_stock_worker_session_delete(const tr_worker_modules_t *worker, const char *handle);

// Gives the partition's id, whose hexadecimal digits are the graph's handle. The request lives in `arena`, from which
// the graph's passes allocate too. May take long.
tr_status_t tr_stock_graph_register(const tr_worker_modules_t *worker, const Tensorflow__RegisterGraphRequest *request,
                                    tr_arena_t *arena, uint64_t *out_id);

// Gives a new reference. Without `has_session`, the graph is looked for in the default session. Fails with ABORTED if
// either handle is unknown.
tr_status_t tr_stock_graph_find(const tr_worker_modules_t *worker, bool has_session, const char *session_handle,
                                const char *graph_handle, tr_worker_partition_t **out_partition);

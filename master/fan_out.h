// A fan-out sends one request to each of several tasks, and calls back once all have replied or failed. Thread-safe.
#pragma once

#include "base/buf.h"
#include "master/cluster_view.h"
#include "master/tf_compat/request.h"
#include "proto/link.pb-c.h"

// Keeps the requests of all of a master's fan-outs until their replies come.
typedef struct tr_fan_outs tr_fan_outs_t;
typedef struct tr_fan_out tr_fan_out_t;

// Borrows `options`. Registers with the links' dispatcher, for replies and for lost links.
tr_status_t tr_fan_outs_create(const tr_master_options_t *options, tr_fan_outs_t **out_fan_outs);

// Call this once the links are closed and all fan-outs have ended.
void tr_fan_outs_destroy(tr_fan_outs_t *fan_outs);

// Appends the tasks that the fan-outs with this context are waiting for, as the text of a deadline error. If there are
// none, it says that the master is preparing the graph.
void tr_fan_outs_describe_wait(tr_fan_outs_t *fan_outs, const void *context, tr_buf_t *text);

typedef struct {
  int32_t task;  // A position in the fan-out's cluster view.
  bool has_succeeded;
  bool is_stock;          // The request went to the task's WorkerService.
  uint64_t incarnation;   // Of the task's device. A stock task reports it only to tr_fan_out_get_status.
  uint64_t memory_limit;  // Of the task's device. A stock task reports it only to tr_fan_out_get_status.
} tr_task_reply_t;

// Consumes `status`, which is the first failure and names its task as origin. Borrows `replies`, which are in the order
// of the requests. Runs on any thread, with no lock held.
typedef void tr_fan_out_done_fn(void *context, tr_status_t status, const tr_task_reply_t *replies, int32_t count);

// Makes room for one request to each task of `view`. The cluster of the view is borrowed until `done` starts. Returns
// NULL if there is no memory. One thread adds the requests, and then calls tr_fan_out_close.
tr_fan_out_t *tr_fan_out_create(tr_fan_outs_t *fan_outs, const tr_cluster_view_t *view, tr_fan_out_done_fn *done,
                                void *context);

// Sends `request` over the task's link, waiting for a task that has not started yet. If the task is a stock one, it
// gets `stock_request` instead, which this consumes. A caller that knows the task's kind leaves the other request NULL.
void tr_fan_out_send(tr_fan_out_t *fan_out, int32_t task, const Tryst__V1__TaskRequest *request,
                     tr_stock_request_t *stock_request);

// Sends a request that asks only for the fields of tr_task_reply_t.
void tr_fan_out_get_status(tr_fan_out_t *fan_out, int32_t task);

// Consumes `status`, and counts it as a failed request unless it is OK.
void tr_fan_out_fail(tr_fan_out_t *fan_out, tr_status_t status);

// Says that no more requests follow. `done` is called exactly once, perhaps before this returns, and then the fan-out
// frees itself.
void tr_fan_out_close(tr_fan_out_t *fan_out);

// The part of a task that runs partitions for masters. Thread-safe.
#pragma once

#include "device/device.h"
#include "executor/policy.h"
#include "graph/cluster.h"
#include "graph/op.h"
#include "rpc/link/links.h"
#include "worker/packets.h"

typedef struct tr_worker tr_worker_t;

// All that this points to outlives the worker.
typedef struct {
  const tr_task_t *task;
  const tr_ops_t *ops;
  tr_device_t *device;
  tr_links_t *links;
  tr_schedule_options_t schedule;  // For sessions that choose no policy.
  int64_t orphan_timeout;    // How long sessions and tensors are kept that no master claims. Zero gives the default.
  const char *cluster_spec;  // The cluster that `task` is in.
  int64_t max_request_size;  // As in tr_service_t.
} tr_worker_options_t;

tr_status_t tr_worker_create(const tr_worker_options_t *options, tr_worker_t **out_worker);

// Adds WorkerService's methods to the listener.
tr_status_t tr_worker_add_service(tr_worker_t *worker, tr_listener_t *listener);

// Of this task's device. It changes with each start of the process.
uint64_t tr_worker_incarnation(const tr_worker_t *worker);

// Says what its steps are waiting for.
void tr_worker_report(tr_worker_t *worker, tr_report_t *report);

// Fails all steps, refuses new work, and waits for the kernels and the requests that are running.
void tr_worker_stop(tr_worker_t *worker);

// Once it is stopped, and no packet can arrive.
void tr_worker_destroy(tr_worker_t *worker);

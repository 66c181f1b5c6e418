// Serves TensorFlow's EagerService: keeps contexts and their handles, and runs ops and functions in them. Thread-safe.
#pragma once

#include "master/master.h"
#include "monitor/report.h"
#include "worker/worker.h"

typedef struct tr_eager tr_eager_t;

// All that this points to outlives the service.
typedef struct {
  const tr_task_t *task;
  const tr_ops_t *ops;
  tr_device_t *device;
  tr_links_t *links;
  tr_worker_t *worker;
  tr_master_t *master;  // Drives the functions that span tasks. Its limits hold here too, a context being a session.
} tr_eager_options_t;

// Adds the ops by which a partition reads and keeps a context's handles.
tr_status_t tr_ops_add_eager_kernels(tr_ops_t *ops);

// Adds the service's methods to the listener.
tr_status_t tr_eager_create(const tr_eager_options_t *options, tr_listener_t *listener, tr_eager_t **out_eager);

void tr_eager_report(tr_eager_t *eager, tr_report_t *report);

// Closes all contexts with UNAVAILABLE, and refuses new ones.
void tr_eager_stop(tr_eager_t *eager);

// After the stop: waits until all contexts are gone, and so for the kernels that are running in them.
void tr_eager_drain(tr_eager_t *eager);

// Once it is drained and its calls are answered.
void tr_eager_destroy(tr_eager_t *eager);

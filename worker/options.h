// The settings of a worker, and the parts of its server that it uses.
#pragma once

#include "device/device.h"
#include "executor/policy.h"
#include "graph/cluster.h"
#include "graph/op.h"
#include "rpc/link/links.h"

// All that this points to outlives the worker.
typedef struct {
  const tr_task_t *task;  // The task that the process was started as.
  const tr_ops_t *ops;
  tr_device_t *device;
  tr_links_t *links;
  tr_schedule_options_t schedule;  // For sessions that choose no policy.
  int64_t orphan_timeout;    // How long sessions and tensors are kept that no master claims. Zero gives the default.
  const char *cluster_spec;  // The cluster that `task` is in.
  int64_t max_request_size;  // As in tr_service_t.
} tr_worker_options_t;

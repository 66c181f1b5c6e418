// The parts of a server that the eager service uses.
#pragma once

#include "master/master.h"
#include "worker/worker.h"

// Everything that these fields point to must outlive the service.
typedef struct {
  const tr_task_t *task;
  const tr_ops_t *ops;
  tr_device_t *device;
  tr_links_t *links;
  tr_worker_t *worker;
  tr_master_t *master;  // Runs the multi-device calls. Its limits apply here too, with a context counting as a session.
} tr_eager_options_t;

// TensorFlow's WorkerService, by which stock masters run graphs on this task and stock tasks pull tensors from it.
#pragma once

#include "worker/worker.h"

typedef struct tr_worker_service tr_worker_service_t;

static inline tr_status_t tr_worker_service_create(tr_worker_t *worker, tr_listener_t *listener,
                                                   tr_worker_service_t **out_service) {
  *out_service = NULL;
  return tr_worker_add_service(worker, listener);
}

static inline void tr_worker_service_destroy(TR_UNUSED tr_worker_service_t *service) {}

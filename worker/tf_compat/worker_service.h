// TensorFlow's WorkerService, by which stock masters run graphs on this task and stock tasks pull tensors from it.
// Thread-safe.
#pragma once

#include "worker/worker.h"

typedef struct tr_worker_service tr_worker_service_t;

// Adds the service's methods to the listener, which must not have started. It adds those of tryst.v1.Rendezvous too.
// Even if this fails, `*out_service` may be set, and is then the caller's to destroy.
tr_status_t tr_worker_service_create(tr_worker_t *worker, tr_listener_t *listener, tr_worker_service_t **out_service);

// The worker must be stopped, and no call may arrive any more. Accepts NULL.
void tr_worker_service_destroy(tr_worker_service_t *service);

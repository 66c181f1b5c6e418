// The Submit method. It checks a job by preparing all of its graphs on the cluster, as each attempt will do again, and
// then adds the job to the queue.
#pragma once

#include "rpc/grpc/listener.h"
#include "services/jobs/uploads.h"

// Call this on a blocking stream. Unless it fails, it answers the request, now or later.
tr_status_t tr_job_serve_submit(tr_job_queue_t *queue, tr_uploads_t *uploads, tr_master_t *master, tr_device_t *device,
                                tr_request_t *request);

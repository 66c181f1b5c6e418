// The Watch method, which streams a job's progress to a client.
#pragma once

#include "base/streams.h"
#include "services/jobs/queue.h"

// Never blocks. It reads the request, and then looks the job up on one of `blocking_streams`.
void tr_job_serve_watch(tr_job_queue_t *queue, tr_streams_t *blocking_streams, tr_server_stream_t *server_stream);

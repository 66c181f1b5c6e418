// The methods of tryst.v1.Jobs. They run on the blocking streams.
#pragma once

#include "services/jobs/state.h"

tr_status_t tr_jobs_add_service(tr_jobs_t *jobs, tr_listener_t *listener);

tr_status_t tr_serve_submit(void *jobs, tr_request_t *request);
void tr_serve_watch(void *jobs, tr_server_stream_t *server_stream);

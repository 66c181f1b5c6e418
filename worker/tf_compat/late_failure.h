// Holds back the errors of RunGraph and RecvTensor for a moment, for the sake of a stock master.
//
// Such a master cancels a step once, at its first error, and only the calls that it has made by then. A call that it
// makes afterwards may wait for ever, so no error leaves at once. It may also report the CANCELLED of its own part as
// the cause. So a run's error waits longer than a pull's, which by then has ended that part with the true cause.
#pragma once

#include "rpc/grpc/request.h"
#include "worker/worker.h"

// These consume `failure`, and answer the request with it.
void tr_fail_pull_late(tr_worker_t *worker, tr_request_t *request, tr_status_t failure);
void tr_fail_run_late(tr_worker_t *worker, tr_request_t *request, tr_status_t failure, bool is_in_response_body);

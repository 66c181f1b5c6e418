// Holds back the errors of RunGraph and RecvTensor for a moment, for the sake of a stock master.
//
// Such a master cancels a step only once, at its first error, and cancels only the calls that it has made by then. A
// call that it makes afterwards may wait for ever, so no error leaves at once. The master may also report the CANCELLED
// of its own partition as the cause. So a run's error waits longer than a pull's, which has by then ended that
// partition with the true cause. The delays make both races unlikely, but do not rule them out.
#pragma once

#include "rpc/grpc/request.h"

// Answers a RecvTensor call with `failure` after 20 ms. Consumes `failure`.
void tr_fail_pull_late(tr_timers_t *timers, tr_request_t *request, tr_status_t failure);

// Answers a RunGraph call with `failure` after 70 ms. Consumes `failure`. With `is_in_response_body`, the call itself
// succeeds, and the RunGraphResponse carries the failure.
void tr_fail_run_late(tr_timers_t *timers, tr_request_t *request, tr_status_t failure, bool is_in_response_body);

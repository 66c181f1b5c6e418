// Holds back the errors of RunGraph and RecvTensor for a moment, for the sake of a stock master.
//
// Such a master cancels a step once, at its first error, and only the calls that it has made by then. A call that it
// makes afterwards may wait for ever. It also takes a knock-on CANCELLED for the cause, if that arrives before its own
// cancel has ended the call. An error that leaves at once is fast enough to provoke both.
#pragma once

#include "rpc/request.h"
#include "worker/worker.h"

#define TR_FAILURE_DELAY (20 * TR_MILLISECOND)

typedef enum { TR_FAILURE_AS_STATUS, TR_FAILURE_IN_RUN_GRAPH_RESPONSE } tr_failure_form_t;

// Consumes `failure`, and answers the request with it.
void tr_fail_late(tr_worker_t *worker, tr_request_t *request, tr_status_t failure, tr_failure_form_t form);

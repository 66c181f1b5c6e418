// Serves RunGraph. A call brings some feeds to a run and waits for some fetches. The last call of a run, which is the
// only one unless the run is partial, also waits for the run's end.
#pragma once

#include "rpc/grpc/request_ids.h"
#include "worker/modules.h"

// Never blocks. Answers the request, now or later, unless it fails. `worker` and `ids` are borrowed until the answer.
tr_status_t tr_run_graph_serve(const tr_worker_modules_t *worker, tr_request_ids_t *ids, tr_request_t *request);

// Runs a routine that spans tasks: one step of the master on the Tryst tasks, and beside it, under the same id, a
// component on each stock task. The first failure ends all of them, and is the one that the client gets.
#pragma once

#include "services/eager/function_cache.h"

// Never blocks. Goes on with tr_eager_call_end.
void tr_spread_start(tr_eager_call_t *call);

// Consumes `status`. If it comes from another task, adds the line by which ClusterCoordinator tells a failure of a
// parameter server from one of this worker.
tr_status_t tr_spread_blame(const tr_view_t *view, tr_status_t status);

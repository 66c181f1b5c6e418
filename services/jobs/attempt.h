// One try at running a job to its end, in a fresh session: init, restore, steps and saves, fetch.
#pragma once

#include "services/jobs/live_job.h"

// Begins after `pause`. Unless this fails, tr_queue_end_attempt follows, on a blocking stream.
tr_status_t tr_attempt_start(tr_live_job_t *ticket, int64_t pause);

// A master's description of a job, and the options of the calls that manage jobs.
#pragma once

#include "api/client.h"
#include "services/jobs/jobs.h"

struct tryst_job {
  tr_arena_t arena;  // Empty in one that is only lent to a callback.
  Tryst__V1__Job *message;
};

TR_DEFINE_AUTO(job)

extern const tr_flag_t tr_submit_flags[];  // Those that `tryst run` does not have.
extern const tr_flag_t tr_list_flags[];
extern const tr_flag_t tr_wait_flags[];

// Calls a method that answers with a job. `out_job` may be NULL.
tr_status_t tr_job_call(tr_channel_t *channel, const char *method, const void *request, int64_t deadline,
                        tryst_job_t **out_job);

// NULL if the job has none of that name.
Tryst__V1__Result *tr_job_find_result(const tryst_job_t *job, const char *name);

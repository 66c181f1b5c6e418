// The client's side of the job service: a master's description of a job, and the calls that manage jobs.
#pragma once

#include "api/client.h"
#include "services/jobs/job.h"

struct tryst_job {
  tr_arena_t arena;  // Holds `message`. It is empty in a job that is only lent to a callback.
  Tryst__V1__Job *message;
};

TR_DEFINE_AUTO(job)

extern const tr_flag_t tr_submit_flags[];  // The flags that a job has and `tryst run` does not.
extern const tr_flag_t tr_list_flags[];
extern const tr_flag_t tr_wait_flags[];

// Does the work of tryst_job_submit. `spec` comes from tr_job_spec_from_flags, and `arguments` has the values of
// `tr_submit_flags`. This adds the graph and the feeds to a copy of the spec, and resolves the signature's names.
tr_status_t tr_job_submit(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t feeds,
                          tryst_array_t *const *values, const Tryst__V1__JobSpec *spec, const tr_arguments_t *arguments,
                          int64_t timeout_ms, tryst_job_t **out_job);

// Calls a method whose response is a job. `out_job` may be NULL.
tr_status_t tr_job_call(tr_channel_t *channel, const char *method, const void *request, int64_t deadline,
                        tryst_job_t **out_job);

// Returns NULL if the job has no result of that name.
Tryst__V1__Result *tr_job_find_result(const tryst_job_t *job, const char *name);

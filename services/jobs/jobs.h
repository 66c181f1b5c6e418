// Serves tryst.v1.Jobs: keeps the jobs of one master, and runs them in sessions of that master. Thread-safe.
#pragma once

#include "device/device.h"
#include "master/master.h"
#include "proto/jobs.pb-c.h"

#define TR_JOBS_METHOD(name) "/tryst.v1.Jobs/" name

typedef struct tr_jobs tr_jobs_t;

typedef Tryst__V1__Job__State tr_job_state_t;
#define TR_JOB_STATE(name) TRYST__V1__JOB__STATE__##name
enum { TR_JOB_STATE_COUNT = TR_JOB_STATE(CANCELLED) + 1 };

// Such as "queued".
const char *tr_job_state_name(tr_job_state_t state);

static inline bool tr_job_has_ended(const Tryst__V1__Job *job) { return job->state >= TR_JOB_STATE(SUCCEEDED); }

// Zeros give the defaults.
typedef struct {
  const char *state_folder;  // Borrowed. Default: jobs are kept only while the process lives.
  int64_t max_running;
  tr_device_t *device;  // The server's.
} tr_jobs_options_t;

// Adds the service's methods to the listener, and takes up the unfinished jobs of the state folder. Call
// tr_jobs_stop and tr_jobs_destroy whatever the result.
tr_status_t tr_jobs_create(tr_jobs_options_t options, tr_master_t *master, tr_listener_t *listener,
                           tr_jobs_t **out_jobs);

// As the List call. It may wait for the disk. The response lives in `arena`.
tr_status_t tr_jobs_list(tr_jobs_t *jobs, const Tryst__V1__ListJobsRequest *request, tr_arena_t *arena,
                         Tryst__V1__ListJobsResponse **out_response);

// How many jobs are in each state. Never blocks.
void tr_jobs_count(tr_jobs_t *jobs, int64_t out_counts[TR_JOB_STATE_COUNT]);

// Refuses further calls, interrupts the running jobs and waits until they are back in the queue. Call it before
// tr_master_stop.
void tr_jobs_stop(tr_jobs_t *jobs);

// Once its calls are answered and the device is drained.
void tr_jobs_destroy(tr_jobs_t *jobs);

// Serves tryst.v1.Jobs: keeps the jobs of one master, and runs them in sessions of that master. Thread-safe.
//
// These are the modules of this folder, from the lowest up. Each uses only those that are listed before it.
//   job, loop, spec                   the messages, and the init-step-fetch loop
//   effects, variables, preflight,    what a graph tells of a job before it runs
//     state_usage, provenance
//   checkpoint_folder, model_folders, what is on the disk
//     store
//   chain, job_model, job_session,    running a job on the cluster
//     saver
//   live_job, attempt, queue          a job's life
//   uploads, submit, watch, jobs      the service's methods
#pragma once

#include "device/device.h"
#include "master/master.h"
#include "services/jobs/job.h"

typedef struct tr_jobs tr_jobs_t;

typedef struct {
  const char *state_folder;  // Borrowed. If it is NULL, jobs are kept only while the process lives.
  int64_t max_running;       // Zero gives the default.
  int64_t upload_timeout;    // How long an upload may be idle. Zero gives the default.
  tr_device_t *device;       // The server's device, for its memory, streams, timers and allowed folders.
} tr_jobs_options_t;

// Adds the service's methods to the listener, and queues the unfinished jobs of the state folder. Call tr_jobs_stop and
// tr_jobs_destroy whatever the result.
tr_status_t tr_jobs_create(tr_jobs_options_t options, tr_master_t *master, tr_listener_t *listener,
                           tr_jobs_t **out_jobs);

// Answers a request of the List method. It may wait for the disk. The response lives in `arena`.
tr_status_t tr_jobs_list(tr_jobs_t *jobs, const Tryst__V1__ListJobsRequest *request, tr_arena_t *arena,
                         Tryst__V1__ListJobsResponse **out_response);

// Gives the number of jobs in each state. Never blocks.
void tr_jobs_count(tr_jobs_t *jobs, int64_t out_counts[TR_JOB_STATE_COUNT]);

// Refuses further calls, interrupts the running jobs, and waits until they are back in the queue. Call it before
// tr_master_stop.
void tr_jobs_stop(tr_jobs_t *jobs);

// Call this once the service's calls are answered and the device is drained.
void tr_jobs_destroy(tr_jobs_t *jobs);

// Keeps a master's jobs, and takes each from its submission to its end: it starts attempts in order, retries those
// that a fault interrupted, and enforces timeouts. Each change of a job's state is in the store before any client
// learns of it.
//
// Thread-safe. Except for tr_job_queue_count, these functions may wait for the disk, so they must not run on the
// network thread or a host stream. Once the queue is stopped, those that serve a client's call fail with UNAVAILABLE.
// The messages that they give live in `arena`.
#pragma once

#include "device/device.h"
#include "master/master.h"
#include "services/jobs/live_job.h"

typedef struct tr_job_queue tr_job_queue_t;

// All that this points to outlives the queue.
typedef struct {
  tr_master_t *master;
  tr_device_t *device;
  const char *state_folder;  // NULL for a temporary store, which is opened at the first call.
  int64_t max_running;
} tr_job_queue_options_t;

tr_status_t tr_job_queue_create(const tr_job_queue_options_t *options, tr_job_queue_t **out_queue);

// Opens the store in the state folder, and queues its unfinished jobs.
tr_status_t tr_job_queue_recover(tr_job_queue_t *queue);

// Interrupts the running jobs, and waits until they are queued again.
void tr_job_queue_stop(tr_job_queue_t *queue);

// Call this once the queue is stopped and the device is drained.
void tr_job_queue_destroy(tr_job_queue_t *queue);

// Gives the job that was submitted with this request id, or NULL.
tr_status_t tr_job_queue_find_request(tr_job_queue_t *queue, const char *request_id, tr_arena_t *arena,
                                      Tryst__V1__Job **out_job);

// Gives the store's folders for uploaded models. They live as long as the queue.
tr_status_t tr_job_queue_models(tr_job_queue_t *queue, tr_model_folders_t **out_folders);

// Fails if an unfinished job has this folder for its checkpoints or its export.
tr_status_t tr_job_queue_check_folder(tr_job_queue_t *queue, const char *folder);

// Sets the submission time and the deadline of `job`, stores it with the request's spec, queues it, and gives it. If a
// job already has the request's id, this gives that job instead. It adds no job once `cancel` has fired, since nobody
// would learn the id.
tr_status_t tr_job_queue_add(tr_job_queue_t *queue, const Tryst__V1__SubmitJobRequest *request, Tryst__V1__Job *job,
                             tr_cancel_t *cancel, tr_arena_t *arena, Tryst__V1__Job **out_job);

// Gives the job as it is now, with its history. With `with_tensors`, a job that has succeeded has its whole results.
tr_status_t tr_job_queue_get(tr_job_queue_t *queue, const char *id, bool with_tensors, tr_arena_t *arena,
                             Tryst__V1__Job **out_job);

// Serves the List call.
tr_status_t tr_job_queue_list(tr_job_queue_t *queue, const Tryst__V1__ListJobsRequest *request, tr_arena_t *arena,
                              Tryst__V1__ListJobsResponse **out_response);

// Attaches the watcher to the job. A job that is only in the store is written to the watcher's stream once, which is
// then finished.
tr_status_t tr_job_queue_watch(tr_job_queue_t *queue, const char *id, tr_job_watcher_t *watcher);

// Cancels the job unless it has ended, and gives it as it is afterwards.
tr_status_t tr_job_queue_cancel(tr_job_queue_t *queue, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job);

// Deletes a job that has ended, and gives it as it was.
tr_status_t tr_job_queue_delete(tr_job_queue_t *queue, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job);

// Gives the number of jobs in each state. Never blocks.
void tr_job_queue_count(tr_job_queue_t *queue, int64_t out_counts[TR_JOB_STATE_COUNT]);

// Whether the error says that a task was missing or has restarted. Only such errors are retried.
static inline bool tr_is_transient_error(tr_status_t status) {
  return tr_status_code(status) == TR_UNAVAILABLE || tr_status_code(status) == TR_ABORTED;
}

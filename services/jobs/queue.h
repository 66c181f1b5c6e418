// A job's way from the queue to its end. Each change of its state is in the store before anybody hears of it.
// These functions wait for the disk.
#pragma once

#include "services/jobs/state.h"

// Queues the unfinished jobs of the store.
tr_status_t tr_queue_recover_locked(tr_jobs_t *jobs);

// Stores a new job and queues it.
tr_status_t tr_queue_add_locked(tr_jobs_t *jobs, const Tryst__V1__Job *job, const char *request_id,
                                const Tryst__V1__JobSpec *spec);

// Does nothing to a job that has ended.
tr_status_t tr_queue_cancel_locked(tr_jobs_t *jobs, const char *id);

tr_status_t tr_queue_delete_locked(tr_jobs_t *jobs, const char *id);

// For attempts: stores how far the job has come.
void tr_queue_keep_progress(tr_live_job_t *ticket);

// For attempts: stores that the job has begun to use the global rendezvous.
tr_status_t tr_queue_note_rendezvous(tr_live_job_t *ticket);

// For attempts, each of which ends with this. Consumes `status`. With OK, `results` is as for tr_job_store_update.
void tr_queue_end_attempt(tr_live_job_t *ticket, tr_status_t status, const Tryst__V1__Job *results);

// Whether the error says that a task was missing, or has restarted.
static inline bool tr_is_transient_error(tr_status_t status) {
  return tr_status_code(status) == TR_UNAVAILABLE || tr_status_code(status) == TR_ABORTED;
}

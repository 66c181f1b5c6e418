// Keeps jobs, their specs and their results in SQLite. A change is on the disk when its function returns. Thread-safe.
//
// The messages that the read functions give live in `arena`. Reading by an id that the store does not have fails with
// NOT_FOUND.
#pragma once

#include "base/arena.h"
#include "proto/message.h"
#include "services/jobs/job.h"
#include "services/jobs/model_folders.h"

typedef struct tr_job_store tr_job_store_t;

// Refuses a folder that another process has open, or that a newer release has written. If `folder` is NULL, the store
// keeps up to `cache_size` bytes in memory and the rest in a temporary file, which has no name and ends with the store.
tr_status_t tr_job_store_open(const char *folder, size_t cache_size, tr_job_store_t **out_store);
void tr_job_store_close(tr_job_store_t *store);

// The store keeps a job's uploaded model under the job's id, until the job has ended. Opening a store removes all other
// models, which a master that died has left.
tr_model_folders_t *tr_job_store_models(tr_job_store_t *store);

// `request_id` may be empty.
tr_status_t tr_job_store_add(tr_job_store_t *store, const Tryst__V1__Job *job, const char *request_id,
                             const Tryst__V1__JobSpec *spec);

// Replaces the stored job, unless that has ended: a late report of progress must not undo a cancellation. If `job` has
// ended, its spec and its model are deleted. `results` is NULL, or a job that holds only the results and their tensors.
tr_status_t tr_job_store_update(tr_job_store_t *store, const Tryst__V1__Job *job, const Tryst__V1__Job *results);

// Deletes the job with its spec, results and request id.
tr_status_t tr_job_store_remove(tr_job_store_t *store, const char *id);

tr_status_t tr_job_store_read(tr_job_store_t *store, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job);

// If the spec's model was uploaded, this sets its `folder` to the store's copy.
tr_status_t tr_job_store_read_spec(tr_job_store_t *store, const char *id, tr_arena_t *arena,
                                   Tryst__V1__JobSpec **out_spec);

tr_status_t tr_job_store_read_results(tr_job_store_t *store, const char *id, tr_arena_t *arena,
                                      Tryst__V1__Job **out_results);
tr_status_t tr_job_store_read_by_request(tr_job_store_t *store, const char *request_id, tr_arena_t *arena,
                                         Tryst__V1__Job **out_job);

// Jobs are numbered in the order of their submission. This gives the last job in `state` before `*number`, and sets
// `*number` to that job's. It gives NULL if there is none. A `state` of zero stands for any.
tr_status_t tr_job_store_read_earlier(tr_job_store_t *store, tr_job_state_t state, int64_t *number, tr_arena_t *arena,
                                      Tryst__V1__Job **out_job);

// Gives the first unfinished job after `*number`, and sets `*number` to that job's. It gives NULL if there is none.
tr_status_t tr_job_store_read_later_unfinished(tr_job_store_t *store, int64_t *number, tr_arena_t *arena,
                                               Tryst__V1__Job **out_job);

tr_status_t tr_job_store_count(tr_job_store_t *store, tr_job_state_t state, int64_t *out_count);

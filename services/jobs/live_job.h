// A job in memory, from its submission until its end is in the store. It holds the job's latest progress, writes that
// to the store on request, and sends it to the job's watchers. Reference-counted and thread-safe.
//
// Only the queue changes a job's state, and it makes one change at a time. The running attempt records the progress.
#pragma once

#include "base/cancel.h"
#include "rpc/grpc/server_stream.h"
#include "services/jobs/store.h"

typedef struct tr_live_job tr_live_job_t;

// Copies `job`. `store` and `log_task`, the task name for the job's log lines, are borrowed for as long as the job is
// stored, read or logged.
tr_status_t tr_live_job_create(const Tryst__V1__Job *job, tr_job_store_t *store, const char *log_task,
                               tr_live_job_t **out_live);

static inline tr_live_job_t *tr_live_job_retain(tr_live_job_t *live) {
  return (tr_live_job_t *)tr_retain((tr_object_t *)live);
}
static inline void tr_live_job_release(tr_live_job_t **live) { tr_release((tr_object_t *)*live); }
#define TR_AUTO_LIVE_JOB TR_CLEANUP(tr_live_job_release) tr_live_job_t

// The facts about a job that never change.
typedef struct {
  const char *id;
  const char *name;
  const char *export_folder;
  const char *checkpoint_folder;  // Empty if the job has none.
  double timeout_seconds;         // Meaningful only if there is a deadline.
  int64_t deadline;               // Monotonic, or TR_NEVER.
} tr_live_job_info_t;

const tr_live_job_info_t *tr_live_job_info(const tr_live_job_t *live);

// The queue fires this token when the job ends or the master stops. Its hooks run under the queue's mutex.
tr_cancel_t *tr_live_job_cancel_token(tr_live_job_t *live);

tr_job_state_t tr_live_job_state(tr_live_job_t *live);
bool tr_live_job_has_ended(tr_live_job_t *live);

// Copies the job as it is now, with its history, into `arena`.
tr_status_t tr_live_job_read(tr_live_job_t *live, tr_arena_t *arena, Tryst__V1__Job **out_job);

// Reads the job's spec from the store into `arena`. Waits for the disk.
tr_status_t tr_live_job_read_spec(tr_live_job_t *live, tr_arena_t *arena, Tryst__V1__JobSpec **out_spec);

// Writes the job as it is now to the store, unless it has ended. Waits for the disk.
tr_status_t tr_live_job_store(tr_live_job_t *live);

// Like tr_live_job_store, but only logs a failure. The worst that can follow is that the job does some work twice.
void tr_live_job_store_or_warn(tr_live_job_t *live);

// Consumes `status`. Unless it is OK, logs the warning "job ID EVENT: MESSAGE".
void tr_live_job_warn(const tr_live_job_t *live, const char *event, tr_status_t status);

// Sets the state to queued or running, stores the job, and then tells the watchers. Every start after the first counts
// as a restart. Waits for the disk.
void tr_live_job_set_state(tr_live_job_t *live, tr_job_state_t state);

// Uses up one retry. Returns false if none was left.
bool tr_live_job_use_retry(tr_live_job_t *live);

// Whether the present attempt has finished a step.
bool tr_live_job_has_stepped(tr_live_job_t *live);

// Records why the job was interrupted. Borrows `error`. OK clears the error.
void tr_live_job_set_error(tr_live_job_t *live, tr_status_t error);

// Records the latest checkpoint. Afterwards the job has at least `retries` retries left.
void tr_live_job_set_checkpoint(tr_live_job_t *live, const char *prefix, int32_t retries);

// Records that the job has begun to use the global rendezvous.
void tr_live_job_note_rendezvous_use(tr_live_job_t *live);

// Records that an attempt is about to take its first step, after `done` earlier ones. This clears the error, and
// forgets what an earlier attempt reported for later steps.
tr_status_t tr_live_job_begin_steps(tr_live_job_t *live, int64_t done);

// Records that `done` steps are finished. `reports` has a value for each of the job's reports. The watchers get such
// progress at most ten times a second. Never blocks.
void tr_live_job_note_step(tr_live_job_t *live, int64_t done, const double *reports, int64_t now);

// Builds in `arena` the job as it would be if it ended now in `state`, so that the caller can store it first. Borrows
// `error`. `results` is optional, and gives the texts of the results.
tr_status_t tr_live_job_describe_end(tr_live_job_t *live, tr_job_state_t state, tr_status_t error,
                                     const Tryst__V1__Job *results, tr_arena_t *arena, Tryst__V1__Job **out_job);

// Replaces the job with `final`, from tr_live_job_describe_end, and sends that to the watchers as their last message.
// Takes over the memory of `arena`, in which `final` lives.
void tr_live_job_end(tr_live_job_t *live, Tryst__V1__Job *final, tr_arena_t *arena);

// The receiving end of one Watch call. Start from a zeroed one with `server_stream` set, and keep it alive until
// tr_job_watcher_deinit. The other fields are private to live_job.c.
typedef struct {
  tr_server_stream_t *server_stream;
  _Atomic(tr_live_job_t *) live;  // Set once, before the first write to the stream.
  tr_list_t link;
  bool is_behind;
} tr_job_watcher_t;

// Writes the job to the watcher's stream now and after each change, and finishes the stream when the job ends.
void tr_live_job_watch(tr_live_job_t *live, tr_job_watcher_t *watcher);

// Call this when the watcher's stream has drained. A watcher gets no update while an earlier message is still waiting
// to be sent, so this sends the latest one if any was skipped.
void tr_job_watcher_catch_up(tr_job_watcher_t *watcher);

void tr_job_watcher_deinit(tr_job_watcher_t *watcher);

// Finishes the stream of every watcher with `reason`, which is borrowed.
void tr_live_job_abort_watchers(tr_live_job_t *live, tr_status_t reason);

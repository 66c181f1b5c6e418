// A ticket stands for an unfinished job in memory: it holds the job's progress, and tells those who watch it.
// Counted and thread-safe.
#pragma once

#include "base/table.h"
#include "master/session.h"
#include "rpc/grpc/server_stream.h"
#include "services/jobs/jobs.h"

typedef struct {
  char text[13];
} tr_job_id_t;

typedef struct {
  tr_object_t object;
  tr_jobs_t *jobs;
  tr_job_id_t id;
  tr_cancel_t cancel;  // Fires when the job ends, or the master stops.
  int64_t deadline;    // Monotonic, or TR_NEVER.

  // The queue's.
  tr_entry_t entry;
  tr_list_t place_in_queue;
  tr_timer_t deadline_timer;
  tr_work_t expiry;
  int64_t pause;  // Before the latest retry.

  // Guards the rest. What the submission set never changes. `job` and its state change only under the service's mutex
  // too.
  tr_mutex_t mutex;
  tr_arena_t arena;
  Tryst__V1__Job *job;
  tr_buf_t error;  // These two hold the job's strings of the same name, once they have changed.
  tr_buf_t checkpoint;
  tr_list_t watchers;
  int64_t first_step;  // These two are of the present attempt.
  int64_t first_step_time;
  int64_t next_news_time;
} tr_live_job_t;

// Copies the job.
tr_status_t tr_live_job_create(tr_jobs_t *jobs, const Tryst__V1__Job *job, tr_live_job_t **out_ticket);

static inline tr_live_job_t *tr_live_job_retain(tr_live_job_t *ticket) {
  return (tr_live_job_t *)tr_retain((tr_object_t *)ticket);
}
static inline void tr_live_job_release(tr_live_job_t **ticket) { tr_release((tr_object_t *)*ticket); }
#define TR_AUTO_LIVE_JOB TR_CLEANUP(tr_live_job_release) tr_live_job_t

// A copy of the job in `arena`.
tr_status_t tr_live_job_read(tr_live_job_t *ticket, tr_arena_t *arena, Tryst__V1__Job **out_job);

// Borrows `error`, which may be OK.
void tr_live_job_set_error(tr_live_job_t *ticket, tr_status_t error);

// Afterwards the job has at least `retries` left.
void tr_live_job_set_checkpoint(tr_live_job_t *ticket, const char *prefix, int32_t retries);

// An attempt is about to take its first step, after `done` earlier ones. Forgets what was reported beyond those.
tr_status_t tr_live_job_begin_steps(tr_live_job_t *ticket, int64_t done);

// `reports` has a value for each of the job's. Watchers hear of it at most ten times a second.
void tr_live_job_note_step(tr_live_job_t *ticket, int64_t done, const double *reports, int64_t now);

// The job becomes `final`, which lives in `arena`. Takes the arena's memory over.
void tr_live_job_end(tr_live_job_t *ticket, Tryst__V1__Job *final, tr_arena_t *arena);

// One Watch call. The caller keeps it alive until tr_live_job_unwatch.
typedef struct {
  tr_server_stream_t *server_stream;
  tr_list_t link;  // These two are private.
  bool is_behind;
} tr_watcher_t;

// Writes the job to the server stream now and whenever there is news, and finishes the server stream when the job ends.
void tr_live_job_watch(tr_live_job_t *ticket, tr_watcher_t *watcher);
void tr_live_job_unwatch(tr_live_job_t *ticket, tr_watcher_t *watcher);

// For when the server stream has drained: a watcher gets no news while an earlier message is waiting to leave.
void tr_live_job_catch_up(tr_live_job_t *ticket, tr_watcher_t *watcher);

void tr_live_job_tell_watchers(tr_live_job_t *ticket);

// Borrows `reason`.
void tr_live_job_dismiss_watchers(tr_live_job_t *ticket, tr_status_t reason);

void tr_job_drop_history(Tryst__V1__Job *job);

// Seconds since 1970.
static inline double tr_job_clock(void) { return (double)tr_wall_time() / TR_SECOND; }

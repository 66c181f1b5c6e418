// A ticket stands for an unfinished job in memory: it holds the job's progress, and tells those who watch it.
// Counted and thread-safe.
#pragma once

#include "base/table.h"
#include "master/session.h"
#include "rpc/grpc/server_stream.h"
#include "services/jobs/jobs.h"

typedef struct {
  char text[TR_JOB_ID_SIZE];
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
} tr_ticket_t;

// Copies the job.
tr_status_t tr_ticket_create(tr_jobs_t *jobs, const Tryst__V1__Job *job, tr_ticket_t **out_ticket);

static inline tr_ticket_t *tr_ticket_retain(tr_ticket_t *ticket) {
  return (tr_ticket_t *)tr_retain((tr_object_t *)ticket);
}
static inline void tr_ticket_release(tr_ticket_t **ticket) { tr_release((tr_object_t *)*ticket); }
#define TR_AUTO_TICKET TR_CLEANUP(tr_ticket_release) tr_ticket_t

// A copy of the job in `arena`.
tr_status_t tr_ticket_read(tr_ticket_t *ticket, tr_arena_t *arena, Tryst__V1__Job **out_job);

// Borrows `error`, which may be OK.
void tr_ticket_set_error(tr_ticket_t *ticket, tr_status_t error);

// Afterwards the job has at least `retries` left.
void tr_ticket_set_checkpoint(tr_ticket_t *ticket, const char *prefix, int32_t retries);

// An attempt is about to take its first step, after `done` earlier ones. Forgets what was reported beyond those.
tr_status_t tr_ticket_begin_steps(tr_ticket_t *ticket, int64_t done);

// `reports` has a value for each of the job's. Watchers hear of it at most ten times a second.
void tr_ticket_note_step(tr_ticket_t *ticket, int64_t done, const double *reports, int64_t now);

// The job becomes `final`, which lives in `arena`. Takes the arena's memory over.
void tr_ticket_end(tr_ticket_t *ticket, Tryst__V1__Job *final, tr_arena_t *arena);

// One Watch call. The caller keeps it alive until tr_ticket_unwatch.
typedef struct {
  tr_server_stream_t *server_stream;
  tr_list_t link;  // These two are private.
  bool is_behind;
} tr_watcher_t;

// Writes the job to the server stream now and whenever there is news, and finishes the server stream when the job ends.
void tr_ticket_watch(tr_ticket_t *ticket, tr_watcher_t *watcher);
void tr_ticket_unwatch(tr_ticket_t *ticket, tr_watcher_t *watcher);

// For when the server stream has drained: a watcher gets no news while an earlier message is waiting to leave.
void tr_ticket_catch_up(tr_ticket_t *ticket, tr_watcher_t *watcher);

void tr_ticket_tell_watchers(tr_ticket_t *ticket);

// Borrows `reason`.
void tr_ticket_dismiss_watchers(tr_ticket_t *ticket, tr_status_t reason);

void tr_job_drop_history(Tryst__V1__Job *job);

// Seconds since 1970.
static inline double tr_job_clock(void) { return (double)tr_wall_time() / TR_SECOND; }

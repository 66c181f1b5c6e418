#include "services/jobs/queue.h"

#include "monitor/log.h"
#include "services/jobs/attempt.h"

#define FIRST_PAUSE (250 * TR_MILLISECOND)
#define MAX_PAUSE (10 * TR_SECOND)

static const char *own_name(const tr_jobs_t *jobs) {
  const tr_task_t *own = tr_master_own_task(jobs->master);
  return own ? own->name : "master";
}

// Consumes `status`.
static void warn(const tr_live_job_t *ticket, const char *event, tr_status_t status) {
  if (status)
    tr_log(TR_WARNING, own_name(ticket->jobs), "job %s %s: %s", ticket->id.text, event, tr_status_message(status));
  tr_status_free(status);
}

static void log_state(const tr_live_job_t *ticket) {
  tr_log(TR_INFO, own_name(ticket->jobs), "job %s (%s): %s", ticket->id.text, ticket->job->name,
         tr_job_state_name(ticket->job->state));
}

static void recount(tr_jobs_t *jobs, tr_job_state_t from, tr_job_state_t to) {
  if (from) jobs->counts[from]--;
  if (to) jobs->counts[to]++;
}

static tr_status_t store_locked(tr_live_job_t *ticket) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *job = NULL;
  TR_TRY(tr_live_job_read(ticket, &arena, &job));
  return tr_job_has_ended(job) ? TR_OK : tr_job_store_update(ticket->jobs->store, job, NULL);
}

// A job goes on if its progress cannot be stored: the worst that can follow is that it does some work twice.
static void keep_locked(tr_live_job_t *ticket) { warn(ticket, "could not be stored", store_locked(ticket)); }

tr_status_t tr_queue_note_rendezvous(tr_live_job_t *ticket) {
  tr_lock(&ticket->jobs->mutex);
  tr_lock(&ticket->mutex);
  ticket->job->has_used_rendezvous = true;
  tr_unlock(&ticket->mutex);
  tr_status_t status = store_locked(ticket);
  tr_unlock(&ticket->jobs->mutex);
  return status;
}

void tr_queue_keep_progress(tr_live_job_t *ticket) {
  tr_lock(&ticket->jobs->mutex);
  keep_locked(ticket);
  tr_unlock(&ticket->jobs->mutex);
}

static void drop_ticket_locked(tr_live_job_t *ticket) {
  tr_table_remove(&ticket->jobs->tickets, &ticket->entry);
  tr_release(&ticket->object);
}

tr_status_t tr_queue_delete_locked(tr_jobs_t *jobs, const char *id) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *job;
  TR_TRY(tr_jobs_read_locked(jobs, id, &arena, &job));
  if (!tr_job_has_ended(job))
    return tr_error(TR_FAILED_PRECONDITION, "job %s is %s: cancel it first", id, tr_job_state_name(job->state));
  TR_TRY(tr_job_store_remove(jobs->store, id));
  recount(jobs, job->state, 0);
  tr_live_job_t *ticket = tr_jobs_find_ticket_locked(jobs, id);
  if (ticket) drop_ticket_locked(ticket);
  return TR_OK;
}

// Borrows `error`.
static tr_status_t describe_end(tr_live_job_t *ticket, tr_job_state_t state, tr_status_t error,
                                const Tryst__V1__Job *results, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  TR_TRY(tr_live_job_read(ticket, arena, out_job));
  Tryst__V1__Job *job = *out_job;
  job->state = state;
  job->end_time = tr_job_clock();
  job->seconds_left = 0;
  job->error_code = (int32_t)tr_status_code(error);
  tr_status_t printable = tr_status_make_printable(tr_status_clone(error));
  job->error = tr_arena_strdup(arena, tr_str(printable ? tr_status_message(printable) : ""));
  tr_status_free(printable);
  bool is_whole = job->error;
  for (size_t i = 0; results && i < TR_MIN(job->n_result, results->n_result); i++)
    is_whole &= (job->result[i]->text = tr_arena_strdup(arena, tr_str(results->result[i]->text))) != NULL;
  return is_whole ? TR_OK : tr_out_of_memory();
}

// Borrows `error`. If the store fails, the job does not succeed. It does end in any other way, but that is then known
// only from its ticket. The caller holds a reference.
static tr_status_t end_locked(tr_live_job_t *ticket, tr_job_state_t state, tr_status_t error,
                              const Tryst__V1__Job *results) {
  tr_jobs_t *jobs = ticket->jobs;
  if (tr_job_has_ended(ticket->job)) return TR_OK;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *job = NULL;
  TR_TRY(describe_end(ticket, state, error, results, &arena, &job));
  tr_status_t storing = tr_job_store_update(jobs->store, job, results);
  if (storing && state == TR_JOB_STATE(SUCCEEDED)) return storing;
  recount(jobs, ticket->job->state, state);
  tr_list_unlink(&ticket->place_in_queue);
  tr_timer_stop(tr_jobs_device(jobs)->env->timers, &ticket->deadline_timer);
  tr_live_job_end(ticket, job, &arena);
  if (state != TR_JOB_STATE(FAILED)) log_state(ticket);
  if (!storing) drop_ticket_locked(ticket);
  tr_cancel_fire(&ticket->cancel, tr_error(TR_CANCELLED, "the job has ended"));  // No hook takes the mutex.
  return storing;
}

// Consumes `error`.
static void fail_locked(tr_live_job_t *ticket, tr_status_t error) {
  if (!tr_job_has_ended(ticket->job)) warn(ticket, "has failed", tr_status_clone(error));
  warn(ticket, "could not be stored", end_locked(ticket, TR_JOB_STATE(FAILED), error, NULL));
  tr_status_free(error);
}

tr_status_t tr_queue_cancel_locked(tr_jobs_t *jobs, const char *id) {
  TR_AUTO_LIVE_JOB *ticket = tr_live_job_retain(tr_jobs_find_ticket_locked(jobs, id));
  if (!ticket) return TR_OK;
  tr_status_t reason = tr_error(TR_CANCELLED, "the job was cancelled");
  tr_status_t status = end_locked(ticket, TR_JOB_STATE(CANCELLED), reason, NULL);
  tr_status_free(reason);
  return tr_status_annotate(status, "job %s has stopped, but a restart of the master would take it up again", id);
}

static void set_state_locked(tr_live_job_t *ticket, tr_job_state_t state) {
  recount(ticket->jobs, ticket->job->state, state);
  tr_lock(&ticket->mutex);
  Tryst__V1__Job *job = ticket->job;
  job->state = state;
  job->steps_per_second = job->seconds_left = 0;
  if (state == TR_JOB_STATE(RUNNING)) job->restarts += job->start_time > 0;
  if (state == TR_JOB_STATE(RUNNING) && job->start_time <= 0) job->start_time = tr_job_clock();
  tr_unlock(&ticket->mutex);
  keep_locked(ticket);
  log_state(ticket);
  tr_live_job_tell_watchers(ticket);
}

static void start_locked(tr_live_job_t *ticket, int64_t pause) {
  set_state_locked(ticket, TR_JOB_STATE(RUNNING));
  tr_status_t status = tr_attempt_start(ticket, pause);
  if (status) {
    fail_locked(ticket, status);
  } else {
    ticket->jobs->attempt_count++;
  }
}

static void start_next_locked(tr_jobs_t *jobs) {
  while (!jobs->is_stopping && jobs->attempt_count < jobs->options.max_running && !tr_list_is_empty(&jobs->queue)) {
    TR_AUTO_LIVE_JOB *ticket =
        tr_live_job_retain(TR_CONTAINER_OF(tr_list_pop(&jobs->queue), tr_live_job_t, place_in_queue));
    start_locked(ticket, 0);
  }
}

// Consumes `fault`. Uses up a retry, or fails the job and returns false.
static bool allow_retry_locked(tr_live_job_t *ticket, tr_status_t fault) {
  tr_lock(&ticket->mutex);
  bool may_retry = ticket->job->retries_left > 0;
  ticket->job->retries_left -= may_retry;
  tr_unlock(&ticket->mutex);
  if (may_retry) {
    tr_live_job_set_error(ticket, fault);
    warn(ticket, "will start again", fault);
  } else {
    fail_locked(ticket, tr_status_annotate(fault, "no retries are left"));
  }
  return may_retry;
}

// Consumes `fault`. The pause doubles while attempts fail before their first step.
static void retry_locked(tr_live_job_t *ticket, tr_status_t fault) {
  tr_lock(&ticket->mutex);
  bool has_stepped = ticket->job->steps_per_second > 0;
  tr_unlock(&ticket->mutex);
  ticket->pause = has_stepped ? FIRST_PAUSE : TR_MIN(TR_MAX(2 * ticket->pause, FIRST_PAUSE), MAX_PAUSE);
  if (allow_retry_locked(ticket, fault)) start_locked(ticket, ticket->pause);
}

static tr_status_t out_of_time(const tr_live_job_t *ticket, tr_status_t cause) {
  return tr_status_annotate(cause, "the job's timeout of %.6gs has passed",
                            ticket->job->deadline - ticket->job->submit_time);
}

void tr_queue_end_attempt(tr_live_job_t *ticket, tr_status_t status, const Tryst__V1__Job *results) {
  tr_jobs_t *jobs = ticket->jobs;
  tr_lock(&jobs->mutex);
  jobs->attempt_count--;
  if (!status) status = tr_status_annotate(end_locked(ticket, TR_JOB_STATE(SUCCEEDED), TR_OK, results), "the results");
  if (tr_job_has_ended(ticket->job)) {
    tr_status_free(status);
  } else if (jobs->is_stopping) {
    tr_status_free(status);
    set_state_locked(ticket, TR_JOB_STATE(QUEUED));
  } else if (tr_is_transient_error(status)) {
    retry_locked(ticket, status);
  } else {
    bool is_late = tr_status_code(status) == TR_DEADLINE_EXCEEDED && ticket->deadline != TR_NEVER;
    fail_locked(ticket, is_late ? out_of_time(ticket, status) : status);
  }
  start_next_locked(jobs);
  tr_broadcast(&jobs->attempt_ended);
  tr_unlock(&jobs->mutex);
}

// A step ends just ahead of the deadline and says what it waited for. This is for a job that is in none.
static void expire(tr_work_t *work) {
  TR_AUTO_LIVE_JOB *ticket = TR_CONTAINER_OF(work, tr_live_job_t, expiry);
  tr_lock(&ticket->jobs->mutex);
  if (!ticket->jobs->is_stopping) {
    tr_status_t cause = tr_error(TR_DEADLINE_EXCEEDED, "it was still %s", tr_job_state_name(ticket->job->state));
    fail_locked(ticket, out_of_time(ticket, cause));
  }
  tr_unlock(&ticket->jobs->mutex);
}

static void on_deadline(tr_timer_t *timer) {
  tr_live_job_t *ticket = tr_live_job_retain(TR_CONTAINER_OF(timer, tr_live_job_t, deadline_timer));
  ticket->expiry.run = expire;
  tr_streams_submit(tr_jobs_device(ticket->jobs)->env->blocking_streams, &ticket->expiry);
}

static void enlist_locked(tr_live_job_t *ticket) {
  tr_jobs_t *jobs = ticket->jobs;
  tr_table_insert(&jobs->tickets, &tr_live_job_retain(ticket)->entry, tr_str_hash(tr_str(ticket->id.text)));
  tr_list_append(&jobs->queue, &ticket->place_in_queue);
  if (ticket->deadline != TR_NEVER)
    tr_timer_start(tr_jobs_device(jobs)->env->timers, &ticket->deadline_timer, ticket->deadline, on_deadline);
}

tr_status_t tr_queue_add_locked(tr_jobs_t *jobs, const Tryst__V1__Job *job, const char *request_id,
                                const Tryst__V1__JobSpec *spec) {
  TR_AUTO_LIVE_JOB *ticket = NULL;
  TR_TRY(tr_live_job_create(jobs, job, &ticket));
  TR_TRY(tr_job_store_add(jobs->store, job, request_id, spec));
  recount(jobs, 0, job->state);
  enlist_locked(ticket);
  start_next_locked(jobs);
  return TR_OK;
}

// A death of the master uses up a retry too, so that a job which causes it does not do so for ever.
tr_status_t tr_queue_recover_locked(tr_jobs_t *jobs) {
  for (int state = TR_JOB_STATE(QUEUED); state < TR_JOB_STATE_COUNT; state++) {
    int64_t count = 0;
    TR_TRY(tr_job_store_count(jobs->store, state, &count));
    jobs->counts[state] = count;
  }
  for (int64_t number = 0;;) {
    TR_AUTO_ARENA arena = {0};
    Tryst__V1__Job *job;
    TR_TRY(tr_job_store_read_later_unfinished(jobs->store, &number, &arena, &job));
    if (!job) break;
    TR_AUTO_LIVE_JOB *ticket = NULL;
    TR_TRY(tr_live_job_create(jobs, job, &ticket));
    enlist_locked(ticket);
    if (job->state == TR_JOB_STATE(RUNNING) && allow_retry_locked(ticket, tr_error(TR_UNAVAILABLE, "the master died")))
      set_state_locked(ticket, TR_JOB_STATE(QUEUED));
  }
  start_next_locked(jobs);
  return TR_OK;
}

#include "services/jobs/live_job.h"

#include <stdio.h>

#include "base/alloc.h"

enum { MAX_SAMPLES = 512 };
#define NEWS_INTERVAL (100 * TR_MILLISECOND)

static void destroy(tr_object_t *object) {
  tr_live_job_t *ticket = (tr_live_job_t *)object;
  tr_cancel_deinit(&ticket->cancel);
  tr_arena_deinit(&ticket->arena);
  tr_buf_deinit(&ticket->error);
  tr_buf_deinit(&ticket->checkpoint);
  tr_free(ticket);
}

tr_status_t tr_live_job_create(tr_jobs_t *jobs, const Tryst__V1__Job *job, tr_live_job_t **out_ticket) {
  static const tr_class_t type = {"job", destroy};
  TR_AUTO_LIVE_JOB *ticket = TR_NEW(tr_live_job_t);
  if (!ticket) return tr_out_of_memory();
  tr_object_init(&ticket->object, &type);
  tr_list_init(&ticket->watchers);
  ticket->jobs = jobs;
  snprintf(ticket->id.text, sizeof ticket->id.text, "%s", job->id);
  double nanos_left = TR_MAX(job->deadline - tr_job_clock(), 0) * TR_SECOND;
  ticket->deadline = job->deadline > 0 && nanos_left < 0x1p62 ? tr_deadline_after((int64_t)nanos_left, 1) : TR_NEVER;
  TR_TRY(tr_message_copy(job, &ticket->arena, &ticket->job));
  *out_ticket = tr_live_job_retain(ticket);
  return TR_OK;
}

tr_status_t tr_live_job_read(tr_live_job_t *ticket, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  tr_lock(&ticket->mutex);
  tr_status_t status = tr_message_copy(ticket->job, arena, out_job);
  tr_unlock(&ticket->mutex);
  return status;
}

void tr_job_drop_history(Tryst__V1__Job *job) {
  for (size_t i = 0; i < job->n_report; i++) job->report[i]->n_history_step = job->report[i]->n_history_value = 0;
}

static void tell_locked(tr_live_job_t *ticket, tr_watcher_t *watcher) {
  bool has_ended = tr_job_has_ended(ticket->job);
  watcher->is_behind = !has_ended && tr_server_stream_backlog(watcher->server_stream);
  if (watcher->is_behind) return;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *job = NULL;
  tr_status_t status = tr_message_copy(ticket->job, &arena, &job);
  if (!status) {
    tr_job_drop_history(job);
    tr_server_stream_write_message(watcher->server_stream, job);
  }
  if (status || has_ended) tr_server_stream_finish(watcher->server_stream, status);
}

static void tell_all_locked(tr_live_job_t *ticket) {
  TR_LIST_FOR_EACH (link, &ticket->watchers) tell_locked(ticket, TR_CONTAINER_OF(link, tr_watcher_t, link));
}

void tr_live_job_tell_watchers(tr_live_job_t *ticket) {
  tr_lock(&ticket->mutex);
  tell_all_locked(ticket);
  tr_unlock(&ticket->mutex);
}

void tr_live_job_watch(tr_live_job_t *ticket, tr_watcher_t *watcher) {
  tr_lock(&ticket->mutex);
  tr_list_append(&ticket->watchers, &watcher->link);
  tell_locked(ticket, watcher);
  tr_unlock(&ticket->mutex);
}

void tr_live_job_unwatch(tr_live_job_t *ticket, tr_watcher_t *watcher) {
  tr_lock(&ticket->mutex);
  tr_list_unlink(&watcher->link);
  tr_unlock(&ticket->mutex);
}

void tr_live_job_catch_up(tr_live_job_t *ticket, tr_watcher_t *watcher) {
  tr_lock(&ticket->mutex);
  if (watcher->is_behind) tell_locked(ticket, watcher);
  tr_unlock(&ticket->mutex);
}

void tr_live_job_dismiss_watchers(tr_live_job_t *ticket, tr_status_t reason) {
  tr_lock(&ticket->mutex);
  TR_LIST_FOR_EACH (link, &ticket->watchers)
    tr_server_stream_finish(TR_CONTAINER_OF(link, tr_watcher_t, link)->server_stream, tr_status_clone(reason));
  tr_unlock(&ticket->mutex);
}

// Without memory, the text is lost.
static char *keep_text(tr_buf_t *storage, const char *text) {
  tr_buf_deinit(storage);
  tr_buf_append(storage, text, strlen(text) + 1);
  return storage->failed ? "" : storage->data;
}

void tr_live_job_set_error(tr_live_job_t *ticket, tr_status_t error) {
  tr_status_t printable = tr_status_make_printable(tr_status_clone(error));
  tr_lock(&ticket->mutex);
  if (!tr_job_has_ended(ticket->job)) {
    ticket->job->error_code = (int32_t)tr_status_code(printable);
    ticket->job->error = keep_text(&ticket->error, printable ? tr_status_message(printable) : "");
    ticket->job->steps_per_second = ticket->job->seconds_left = 0;
  }
  tr_unlock(&ticket->mutex);
  tr_status_free(printable);
}

void tr_live_job_set_checkpoint(tr_live_job_t *ticket, const char *prefix, int32_t retries) {
  tr_lock(&ticket->mutex);
  if (!tr_job_has_ended(ticket->job)) {
    ticket->job->checkpoint = keep_text(&ticket->checkpoint, prefix);
    ticket->job->retries_left = TR_MAX(ticket->job->retries_left, retries);
  }
  tr_unlock(&ticket->mutex);
}

// Keeps the samples up to step `last` that are multiples of `stride`, in the given arrays.
static void filter_history(Tryst__V1__Report *report, int64_t last, int64_t stride, int64_t *steps, double *values) {
  size_t count = 0;
  for (size_t i = 0; i < TR_MIN(report->n_history_step, report->n_history_value) && count < MAX_SAMPLES; i++) {
    if (report->history_step[i] > last || report->history_step[i] % stride) continue;
    steps[count] = report->history_step[i];
    values[count++] = report->history_value[i];
  }
  report->history_step = steps;
  report->history_value = values;
  report->n_history_step = report->n_history_value = count;
}

static tr_status_t rewind_locked(tr_live_job_t *ticket, int64_t done) {
  Tryst__V1__Job *job = ticket->job;
  for (size_t i = 0; i < job->n_report; i++) {
    Tryst__V1__Report *report = job->report[i];
    bool has_room = ticket->first_step_time;  // From an earlier attempt.
    int64_t *steps = has_room ? report->history_step : TR_ARENA_NEW(&ticket->arena, int64_t, MAX_SAMPLES);
    double *values = has_room ? report->history_value : TR_ARENA_NEW(&ticket->arena, double, MAX_SAMPLES);
    if (!steps || !values) return tr_out_of_memory();
    filter_history(report, done, 1, steps, values);
    size_t count = report->n_history_step;
    if (report->step <= done) continue;
    report->step = count ? steps[count - 1] : 0;
    report->value = count ? values[count - 1] : 0;
  }
  job->step = job->resumed_step = ticket->first_step = done;
  ticket->first_step_time = tr_now();
  tell_all_locked(ticket);
  return TR_OK;
}

tr_status_t tr_live_job_begin_steps(tr_live_job_t *ticket, int64_t done) {
  tr_live_job_set_error(ticket, TR_OK);
  tr_lock(&ticket->mutex);
  tr_status_t status = tr_job_has_ended(ticket->job) ? TR_OK : rewind_locked(ticket, done);
  tr_unlock(&ticket->mutex);
  return status;
}

// Samples lie a power of two apart, and every other one is dropped when there is no more room.
static void sample(Tryst__V1__Report *report) {
  int64_t stride = 1;
  while ((report->step - 1) / stride >= MAX_SAMPLES) stride *= 2;
  if (report->step % stride) return;
  if (report->n_history_step == MAX_SAMPLES)
    filter_history(report, report->step - 1, stride, report->history_step, report->history_value);
  if (report->n_history_step == MAX_SAMPLES) return;  // Only a damaged record has that many multiples.
  report->history_step[report->n_history_step++] = report->step;
  report->history_value[report->n_history_value++] = report->value;
}

static void note_step_locked(tr_live_job_t *ticket, int64_t done, const double *reports, int64_t now) {
  Tryst__V1__Job *job = ticket->job;
  job->step = done;
  job->steps_per_second =
      (double)(done - ticket->first_step) * TR_SECOND / (double)TR_MAX(now - ticket->first_step_time, 1);
  job->seconds_left = (double)(job->steps - done) / job->steps_per_second;
  for (size_t i = 0; i < job->n_report; i++) {
    job->report[i]->step = done;
    job->report[i]->value = reports[i];
    sample(job->report[i]);
  }
  if (now < ticket->next_news_time) return;
  ticket->next_news_time = now + NEWS_INTERVAL;
  tell_all_locked(ticket);
}

void tr_live_job_note_step(tr_live_job_t *ticket, int64_t done, const double *reports, int64_t now) {
  tr_lock(&ticket->mutex);
  if (!tr_job_has_ended(ticket->job)) note_step_locked(ticket, done, reports, now);
  tr_unlock(&ticket->mutex);
}

void tr_live_job_end(tr_live_job_t *ticket, Tryst__V1__Job *final, tr_arena_t *arena) {
  tr_lock(&ticket->mutex);
  tr_arena_adopt(&ticket->arena, arena);
  ticket->job = final;
  tell_all_locked(ticket);
  tr_unlock(&ticket->mutex);
}

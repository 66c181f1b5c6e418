#include "services/jobs/live_job.h"

#include "base/alloc.h"
#include "base/sync.h"
#include "monitor/log.h"

enum { MAX_SAMPLES = 512 };
#define UPDATE_INTERVAL (100 * TR_MILLISECOND)

struct tr_live_job {
  tr_object_t object;
  tr_job_store_t *store;
  const char *log_task;
  tr_live_job_info_t info;  // Its strings live in `arena`.
  tr_cancel_t cancel;

  tr_mutex_t mutex;  // Guards the fields after it. It is never held while waiting for the disk.
  tr_arena_t arena;
  Tryst__V1__Job *job;
  tr_buf_t error;       // Holds `job->error` once that has changed.
  tr_buf_t checkpoint;  // Holds `job->checkpoint` once that has changed.
  tr_list_t watchers;
  int64_t first_step;        // The step from which the present attempt started.
  int64_t first_step_time;   // When it did so. Zero until an attempt has begun its steps.
  int64_t next_update_time;  // The watchers get no progress before this time.
};

static void destroy(tr_object_t *object) {
  tr_live_job_t *live = (tr_live_job_t *)object;
  tr_cancel_deinit(&live->cancel);
  tr_arena_deinit(&live->arena);
  tr_buf_deinit(&live->error);
  tr_buf_deinit(&live->checkpoint);
  tr_free(live);
}

tr_status_t tr_live_job_create(const Tryst__V1__Job *job, tr_job_store_t *store, const char *log_task,
                               tr_live_job_t **out_live) {
  static const tr_class_t type = {"job", destroy};
  TR_AUTO_LIVE_JOB *live = TR_NEW(tr_live_job_t);
  if (!live) return tr_out_of_memory();
  tr_object_init(&live->object, &type);
  tr_list_init(&live->watchers);
  live->store = store;
  live->log_task = log_task;
  TR_TRY(tr_message_copy(job, &live->arena, &live->job));
  live->info = (tr_live_job_info_t){
      .id = live->job->id,
      .name = live->job->name,
      .export_folder = live->job->export_folder,
      .checkpoint_folder = live->job->checkpoint_folder,
      .timeout_seconds = job->deadline - job->submit_time,
      .deadline = job->deadline > 0 ? tr_job_deadline_after(job->deadline - tr_job_clock()) : TR_NEVER};
  *out_live = tr_live_job_retain(live);
  return TR_OK;
}

const tr_live_job_info_t *tr_live_job_info(const tr_live_job_t *live) { return &live->info; }

tr_cancel_t *tr_live_job_cancel_token(tr_live_job_t *live) { return &live->cancel; }

tr_job_state_t tr_live_job_state(tr_live_job_t *live) {
  tr_lock(&live->mutex);
  tr_job_state_t state = live->job->state;
  tr_unlock(&live->mutex);
  return state;
}

bool tr_live_job_has_ended(tr_live_job_t *live) {
  tr_lock(&live->mutex);
  bool has_ended = tr_job_has_ended(live->job);
  tr_unlock(&live->mutex);
  return has_ended;
}

tr_status_t tr_live_job_read(tr_live_job_t *live, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  tr_lock(&live->mutex);
  tr_status_t status = tr_message_copy(live->job, arena, out_job);
  tr_unlock(&live->mutex);
  return status;
}

tr_status_t tr_live_job_read_spec(tr_live_job_t *live, tr_arena_t *arena, Tryst__V1__JobSpec **out_spec) {
  return tr_job_store_read_spec(live->store, live->info.id, arena, out_spec);
}

// The job may end between the read and the update. The store then ignores the update.
tr_status_t tr_live_job_store(tr_live_job_t *live) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *job = NULL;
  TR_TRY(tr_live_job_read(live, &arena, &job));
  return tr_job_has_ended(job) ? TR_OK : tr_job_store_update(live->store, job, NULL);
}

void tr_live_job_warn(const tr_live_job_t *live, const char *event, tr_status_t status) {
  if (status) tr_log(TR_WARNING, live->log_task, "job %s %s: %s", live->info.id, event, tr_status_message(status));
  tr_status_free(status);
}

void tr_live_job_store_or_warn(tr_live_job_t *live) {
  tr_live_job_warn(live, "could not be stored", tr_live_job_store(live));
}

static void log_state(const tr_live_job_t *live, tr_job_state_t state) {
  tr_log(TR_INFO, live->log_task, "job %s (%s): %s", live->info.id, live->info.name, tr_job_state_name(state));
}

static void notify_locked(tr_live_job_t *live, tr_job_watcher_t *watcher) {
  bool has_ended = tr_job_has_ended(live->job);
  watcher->is_behind = !has_ended && tr_server_stream_backlog(watcher->server_stream);
  if (watcher->is_behind) return;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *job = NULL;
  tr_status_t status = tr_message_copy(live->job, &arena, &job);
  if (!status) {
    tr_job_drop_history(job);
    tr_server_stream_write_message(watcher->server_stream, job);
  }
  if (status || has_ended) tr_server_stream_finish(watcher->server_stream, status);
}

static void notify_all_locked(tr_live_job_t *live) {
  TR_LIST_FOR_EACH (link, &live->watchers) notify_locked(live, TR_CONTAINER_OF(link, tr_job_watcher_t, link));
}

void tr_live_job_watch(tr_live_job_t *live, tr_job_watcher_t *watcher) {
  watcher->live = tr_live_job_retain(live);
  tr_lock(&live->mutex);
  tr_list_append(&live->watchers, &watcher->link);
  notify_locked(live, watcher);
  tr_unlock(&live->mutex);
}

void tr_job_watcher_catch_up(tr_job_watcher_t *watcher) {
  tr_live_job_t *live = watcher->live;
  if (!live) return;
  tr_lock(&live->mutex);
  if (watcher->is_behind) notify_locked(live, watcher);
  tr_unlock(&live->mutex);
}

void tr_job_watcher_deinit(tr_job_watcher_t *watcher) {
  TR_AUTO_LIVE_JOB *live = watcher->live;
  if (!live) return;
  tr_lock(&live->mutex);
  tr_list_unlink(&watcher->link);
  tr_unlock(&live->mutex);
}

void tr_live_job_abort_watchers(tr_live_job_t *live, tr_status_t reason) {
  tr_lock(&live->mutex);
  TR_LIST_FOR_EACH (link, &live->watchers)
    tr_server_stream_finish(TR_CONTAINER_OF(link, tr_job_watcher_t, link)->server_stream, tr_status_clone(reason));
  tr_unlock(&live->mutex);
}

void tr_live_job_set_state(tr_live_job_t *live, tr_job_state_t state) {
  tr_lock(&live->mutex);
  Tryst__V1__Job *job = live->job;
  job->state = state;
  job->steps_per_second = job->seconds_left = 0;
  if (state == TR_JOB_STATE(RUNNING)) job->restarts += job->start_time > 0;
  if (state == TR_JOB_STATE(RUNNING) && job->start_time <= 0) job->start_time = tr_job_clock();
  tr_unlock(&live->mutex);
  tr_live_job_store_or_warn(live);
  log_state(live, state);
  tr_lock(&live->mutex);
  notify_all_locked(live);
  tr_unlock(&live->mutex);
}

bool tr_live_job_use_retry(tr_live_job_t *live) {
  tr_lock(&live->mutex);
  bool has_retry = live->job->retries_left > 0;
  live->job->retries_left -= has_retry;
  tr_unlock(&live->mutex);
  return has_retry;
}

bool tr_live_job_has_stepped(tr_live_job_t *live) {
  tr_lock(&live->mutex);
  bool has_stepped = live->job->steps_per_second > 0;
  tr_unlock(&live->mutex);
  return has_stepped;
}

void tr_live_job_note_rendezvous_use(tr_live_job_t *live) {
  tr_lock(&live->mutex);
  live->job->has_used_rendezvous = true;
  tr_unlock(&live->mutex);
}

// Returns the copy in `storage`, or an empty string if there is no memory.
static char *copy_text(tr_buf_t *storage, const char *text) {
  tr_buf_deinit(storage);
  tr_buf_append(storage, text, strlen(text) + 1);
  return storage->failed ? "" : storage->data;
}

void tr_live_job_set_error(tr_live_job_t *live, tr_status_t error) {
  tr_status_t printable = tr_status_make_printable(tr_status_clone(error));
  tr_lock(&live->mutex);
  if (!tr_job_has_ended(live->job)) {
    live->job->error_code = (int32_t)tr_status_code(printable);
    live->job->error = copy_text(&live->error, printable ? tr_status_message(printable) : "");
    live->job->steps_per_second = live->job->seconds_left = 0;
  }
  tr_unlock(&live->mutex);
  tr_status_free(printable);
}

void tr_live_job_set_checkpoint(tr_live_job_t *live, const char *prefix, int32_t retries) {
  tr_lock(&live->mutex);
  if (!tr_job_has_ended(live->job)) {
    live->job->checkpoint = copy_text(&live->checkpoint, prefix);
    live->job->retries_left = TR_MAX(live->job->retries_left, retries);
  }
  tr_unlock(&live->mutex);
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

static tr_status_t rewind_locked(tr_live_job_t *live, int64_t done) {
  Tryst__V1__Job *job = live->job;
  for (size_t i = 0; i < job->n_report; i++) {
    Tryst__V1__Report *report = job->report[i];
    bool has_room = live->first_step_time;  // An earlier attempt has allocated the arrays.
    int64_t *steps = has_room ? report->history_step : TR_ARENA_NEW(&live->arena, int64_t, MAX_SAMPLES);
    double *values = has_room ? report->history_value : TR_ARENA_NEW(&live->arena, double, MAX_SAMPLES);
    if (!steps || !values) return tr_out_of_memory();
    filter_history(report, done, 1, steps, values);
    size_t count = report->n_history_step;
    if (report->step <= done) continue;
    report->step = count ? steps[count - 1] : 0;
    report->value = count ? values[count - 1] : 0;
  }
  job->step = job->resumed_step = live->first_step = done;
  live->first_step_time = tr_now();
  notify_all_locked(live);
  return TR_OK;
}

tr_status_t tr_live_job_begin_steps(tr_live_job_t *live, int64_t done) {
  tr_live_job_set_error(live, TR_OK);
  tr_lock(&live->mutex);
  tr_status_t status = tr_job_has_ended(live->job) ? TR_OK : rewind_locked(live, done);
  tr_unlock(&live->mutex);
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

static void note_step_locked(tr_live_job_t *live, int64_t done, const double *reports, int64_t now) {
  Tryst__V1__Job *job = live->job;
  job->step = done;
  job->steps_per_second =
      (double)(done - live->first_step) * TR_SECOND / (double)TR_MAX(now - live->first_step_time, 1);
  job->seconds_left = (double)TR_MAX(job->steps - done, 0) / job->steps_per_second;
  for (size_t i = 0; i < job->n_report; i++) {
    job->report[i]->step = done;
    job->report[i]->value = reports[i];
    sample(job->report[i]);
  }
  if (now < live->next_update_time) return;
  live->next_update_time = now + UPDATE_INTERVAL;
  notify_all_locked(live);
}

void tr_live_job_note_step(tr_live_job_t *live, int64_t done, const double *reports, int64_t now) {
  tr_lock(&live->mutex);
  if (!tr_job_has_ended(live->job)) note_step_locked(live, done, reports, now);
  tr_unlock(&live->mutex);
}

tr_status_t tr_live_job_describe_end(tr_live_job_t *live, tr_job_state_t state, tr_status_t error,
                                     const Tryst__V1__Job *results, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  TR_TRY(tr_live_job_read(live, arena, out_job));
  Tryst__V1__Job *job = *out_job;
  job->state = state;
  job->end_time = tr_job_clock();
  job->seconds_left = 0;
  if (state == TR_JOB_STATE(SUCCEEDED) && job->steps == TR_ALL_STEPS) job->steps = job->step;
  job->error_code = (int32_t)tr_status_code(error);
  tr_status_t printable = tr_status_make_printable(tr_status_clone(error));
  job->error = tr_arena_strdup(arena, tr_str(printable ? tr_status_message(printable) : ""));
  tr_status_free(printable);
  bool is_whole = job->error;
  for (size_t i = 0; results && i < TR_MIN(job->n_result, results->n_result); i++)
    is_whole &= (job->result[i]->text = tr_arena_strdup(arena, tr_str(results->result[i]->text))) != NULL;
  return is_whole ? TR_OK : tr_out_of_memory();
}

void tr_live_job_end(tr_live_job_t *live, Tryst__V1__Job *final, tr_arena_t *arena) {
  tr_lock(&live->mutex);
  tr_arena_adopt(&live->arena, arena);
  live->job = final;
  notify_all_locked(live);
  tr_unlock(&live->mutex);
  // A failure has been logged already, as a warning with its reason.
  if (final->state != TR_JOB_STATE(FAILED)) log_state(live, final->state);
}

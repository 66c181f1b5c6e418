#include "services/jobs/queue.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/sync.h"
#include "base/table.h"
#include "services/jobs/attempt.h"

#define FIRST_PAUSE (250 * TR_MILLISECOND)
#define MAX_PAUSE (10 * TR_SECOND)

enum {
  MAX_UNFINISHED_JOBS = 10000,
  STORE_CACHES_PER_BUDGET = 32,
  DEFAULT_PAGE_SIZE = 100,
  MAX_PAGE_SIZE = 1000,
  FULL_PAGE_BYTES = 3 << 20,  // gRPC's clients take 4 MiB unless they are told otherwise.
};

struct tr_job_queue {
  tr_job_queue_options_t options;
  atomic_llong counts[TR_JOB_STATE_COUNT];  // They are only displayed, so any memory order will do.

  // Guards the fields after it, the queue's entries, and every change of a job's state. It is held while waiting for
  // the disk. It is taken before the mutex of a live job or of the store.
  tr_mutex_t mutex;
  tr_job_store_t *store;  // Without a state folder, this is NULL until the first call.
  tr_table_t entries;     // Owns an entry for each job whose end is not in the store, by the hash of the job's id.
  tr_list_t waiting;      // The entries of the queued jobs, oldest first.
  int64_t attempt_count;  // This includes the attempts of cancelled jobs that are still winding down.
  tr_condition_t attempt_ended;
  bool is_stopping;
};

// What the queue keeps for one live job. The table, a running attempt and a pending `expiry` each hold a reference.
typedef struct {
  tr_object_t object;
  tr_job_queue_t *queue;
  tr_live_job_t *live;
  tr_entry_t in_table;
  tr_list_t in_waiting;
  tr_timer_t deadline_timer;
  tr_work_t expiry;
  int64_t pause;  // How long the job waited before its latest retry.
} entry_t;

static entry_t *retain_entry(entry_t *entry) { return (entry_t *)tr_retain((tr_object_t *)entry); }
static void release_entry(entry_t **entry) { tr_release((tr_object_t *)*entry); }
#define AUTO_ENTRY TR_CLEANUP(release_entry) entry_t

static void destroy_entry(tr_object_t *object) {
  tr_live_job_release(&((entry_t *)object)->live);
  tr_free(object);
}

static tr_status_t create_entry_locked(tr_job_queue_t *queue, const Tryst__V1__Job *job, entry_t **out_entry) {
  static const tr_class_t type = {"job queue entry", destroy_entry};
  entry_t *entry = *out_entry = TR_NEW(entry_t);
  if (!entry) return tr_out_of_memory();
  tr_object_init(&entry->object, &type);
  entry->queue = queue;
  const tr_task_t *own = tr_master_own_task(queue->options.master);
  return tr_live_job_create(job, queue->store, own ? own->name : "master", &entry->live);
}

// Walks over the entries, starting from NULL.
static entry_t *next_entry_locked(tr_job_queue_t *queue, entry_t *entry) {
  tr_entry_t *next = tr_table_next(&queue->entries, entry ? &entry->in_table : NULL);
  return next ? TR_CONTAINER_OF(next, entry_t, in_table) : NULL;
}

static entry_t *find_entry_locked(tr_job_queue_t *queue, const char *id) {
  for (tr_entry_t *found = tr_table_find(&queue->entries, tr_str_hash(tr_str(id))); found;
       found = tr_table_find_next(found)) {
    entry_t *entry = TR_CONTAINER_OF(found, entry_t, in_table);
    if (strcmp(tr_live_job_info(entry->live)->id, id) == 0) return entry;
  }
  return NULL;
}

static void remove_entry_locked(entry_t *entry) {
  tr_table_remove(&entry->queue->entries, &entry->in_table);
  release_entry(&entry);
}

// A state of zero stands for a job that is being added or deleted.
static void recount(tr_job_queue_t *queue, tr_job_state_t from, tr_job_state_t to) {
  if (from) queue->counts[from]--;
  if (to) queue->counts[to]++;
}

// Borrows `error`. The caller holds a reference to the entry. If the store fails, a job cannot succeed. It still ends
// in any other state, but then only its live job knows that, so the entry stays.
static tr_status_t end_locked(entry_t *entry, tr_job_state_t state, tr_status_t error, const Tryst__V1__Job *results) {
  tr_job_queue_t *queue = entry->queue;
  if (tr_live_job_has_ended(entry->live)) return TR_OK;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *job = NULL;
  TR_TRY(tr_live_job_describe_end(entry->live, state, error, results, &arena, &job));
  tr_status_t storing = tr_job_store_update(queue->store, job, results);
  if (storing && state == TR_JOB_STATE(SUCCEEDED)) return storing;
  recount(queue, tr_live_job_state(entry->live), state);
  tr_list_unlink(&entry->in_waiting);
  tr_timer_stop(queue->options.device->env->timers, &entry->deadline_timer);
  tr_live_job_end(entry->live, job, &arena);
  // No hook of the token takes the queue's mutex.
  tr_cancel_fire(tr_live_job_cancel_token(entry->live), tr_error(TR_CANCELLED, "the job has ended"));
  if (!storing) remove_entry_locked(entry);
  return storing;
}

// Consumes `error`.
static void fail_locked(entry_t *entry, tr_status_t error) {
  tr_live_job_t *live = entry->live;
  if (!tr_live_job_has_ended(live)) tr_live_job_warn(live, "has failed", tr_status_clone(error));
  tr_live_job_warn(live, "could not be stored", end_locked(entry, TR_JOB_STATE(FAILED), error, NULL));
  tr_status_free(error);
}

static void set_state_locked(entry_t *entry, tr_job_state_t state) {
  recount(entry->queue, tr_live_job_state(entry->live), state);
  tr_live_job_set_state(entry->live, state);
}

static void on_attempt_done(void *context, tr_status_t status, const Tryst__V1__Job *results);

// The caller holds a reference to the entry.
static void start_attempt_locked(entry_t *entry, int64_t pause) {
  tr_job_queue_t *queue = entry->queue;
  set_state_locked(entry, TR_JOB_STATE(RUNNING));
  tr_status_t status = tr_attempt_start(&(tr_attempt_options_t){queue->options.master, queue->options.device,
                                                                entry->live, pause, on_attempt_done, entry});
  if (status) {
    fail_locked(entry, status);
    return;
  }
  retain_entry(entry);  // For on_attempt_done, which first waits for the mutex.
  queue->attempt_count++;
}

static void start_waiting_jobs_locked(tr_job_queue_t *queue) {
  while (!queue->is_stopping && queue->attempt_count < queue->options.max_running &&
         !tr_list_is_empty(&queue->waiting)) {
    AUTO_ENTRY *entry = retain_entry(TR_CONTAINER_OF(tr_list_pop(&queue->waiting), entry_t, in_waiting));
    start_attempt_locked(entry, 0);
  }
}

// Consumes `error`. Uses up a retry, or fails the job and returns false if none is left.
static bool allow_retry_locked(entry_t *entry, tr_status_t error) {
  if (!tr_live_job_use_retry(entry->live)) {
    fail_locked(entry, tr_status_annotate(error, "no retries are left"));
    return false;
  }
  tr_live_job_set_error(entry->live, error);
  tr_live_job_warn(entry->live, "will start again", error);
  return true;
}

// Consumes `error`. The pause doubles for as long as attempts fail before their first step.
static void retry_locked(entry_t *entry, tr_status_t error) {
  bool has_stepped = tr_live_job_has_stepped(entry->live);
  entry->pause = has_stepped ? FIRST_PAUSE : TR_MIN(TR_MAX(2 * entry->pause, FIRST_PAUSE), MAX_PAUSE);
  if (allow_retry_locked(entry, error)) start_attempt_locked(entry, entry->pause);
}

static tr_status_t annotate_timeout(const entry_t *entry, tr_status_t cause) {
  return tr_status_annotate(cause, "the job's timeout of %.6gs has passed",
                            tr_live_job_info(entry->live)->timeout_seconds);
}

static void on_attempt_done(void *context, tr_status_t status, const Tryst__V1__Job *results) {
  AUTO_ENTRY *entry = context;
  tr_job_queue_t *queue = entry->queue;
  tr_lock(&queue->mutex);
  queue->attempt_count--;
  if (!status) status = tr_status_annotate(end_locked(entry, TR_JOB_STATE(SUCCEEDED), TR_OK, results), "the results");
  if (tr_live_job_has_ended(entry->live)) {
    tr_status_free(status);
  } else if (queue->is_stopping) {
    tr_status_free(status);
    set_state_locked(entry, TR_JOB_STATE(QUEUED));
  } else if (tr_is_transient_error(status)) {
    retry_locked(entry, status);
  } else {
    bool is_late =
        tr_status_code(status) == TR_DEADLINE_EXCEEDED && tr_live_job_info(entry->live)->deadline != TR_NEVER;
    fail_locked(entry, is_late ? annotate_timeout(entry, status) : status);
  }
  start_waiting_jobs_locked(queue);
  tr_broadcast(&queue->attempt_ended);
  tr_unlock(&queue->mutex);
}

// A running step fails just ahead of the job's deadline, with an error that says what it was waiting for. This ends a
// job that is not in a step at that time.
static void expire(tr_work_t *work) {
  AUTO_ENTRY *entry = TR_CONTAINER_OF(work, entry_t, expiry);
  tr_lock(&entry->queue->mutex);
  if (!entry->queue->is_stopping) {
    const char *state = tr_job_state_name(tr_live_job_state(entry->live));
    fail_locked(entry, annotate_timeout(entry, tr_error(TR_DEADLINE_EXCEEDED, "it was still %s", state)));
  }
  tr_unlock(&entry->queue->mutex);
}

static void on_deadline(tr_timer_t *timer) {
  entry_t *entry = retain_entry(TR_CONTAINER_OF(timer, entry_t, deadline_timer));
  entry->expiry.run = expire;
  tr_streams_submit(entry->queue->options.device->env->blocking_streams, &entry->expiry);
}

static void enqueue_locked(entry_t *entry) {
  tr_job_queue_t *queue = entry->queue;
  const tr_live_job_info_t *info = tr_live_job_info(entry->live);
  tr_table_insert(&queue->entries, &retain_entry(entry)->in_table, tr_str_hash(tr_str(info->id)));
  tr_list_append(&queue->waiting, &entry->in_waiting);
  if (info->deadline != TR_NEVER)
    tr_timer_start(queue->options.device->env->timers, &entry->deadline_timer, info->deadline, on_deadline);
}

tr_status_t tr_job_queue_create(const tr_job_queue_options_t *options, tr_job_queue_t **out_queue) {
  tr_job_queue_t *queue = *out_queue = TR_NEW(tr_job_queue_t);
  if (!queue) return tr_out_of_memory();
  queue->options = *options;
  tr_list_init(&queue->waiting);
  return TR_OK;
}

static tr_status_t stopping_error(void) { return tr_error(TR_UNAVAILABLE, "the master is stopping"); }

// Takes the mutex, whatever the result. Fails if the queue is stopping, and opens the store if it is not open yet.
static tr_status_t lock_and_open(tr_job_queue_t *queue) {
  tr_lock(&queue->mutex);
  if (queue->is_stopping) return stopping_error();
  if (queue->store) return TR_OK;
  size_t cache_size = tr_memory_limit(queue->options.device->memory) / STORE_CACHES_PER_BUDGET;
  return tr_job_store_open(queue->options.state_folder, cache_size, &queue->store);
}

// A death of the master also uses up a retry, so that a job which kills its master does not do so for ever.
static tr_status_t recover_locked(tr_job_queue_t *queue) {
  for (int state = TR_JOB_STATE(QUEUED); state < TR_JOB_STATE_COUNT; state++) {
    int64_t count = 0;
    TR_TRY(tr_job_store_count(queue->store, state, &count));
    queue->counts[state] = count;
  }
  for (int64_t number = 0;;) {
    TR_AUTO_ARENA arena = {0};
    Tryst__V1__Job *job;
    TR_TRY(tr_job_store_read_later_unfinished(queue->store, &number, &arena, &job));
    if (!job) break;
    AUTO_ENTRY *entry = NULL;
    TR_TRY(create_entry_locked(queue, job, &entry));
    enqueue_locked(entry);
    if (job->state == TR_JOB_STATE(RUNNING) && allow_retry_locked(entry, tr_error(TR_UNAVAILABLE, "the master died")))
      set_state_locked(entry, TR_JOB_STATE(QUEUED));
  }
  start_waiting_jobs_locked(queue);
  return TR_OK;
}

tr_status_t tr_job_queue_recover(tr_job_queue_t *queue) {
  tr_status_t status = lock_and_open(queue);
  if (!status) status = recover_locked(queue);
  tr_unlock(&queue->mutex);
  return status;
}

void tr_job_queue_stop(tr_job_queue_t *queue) {
  if (!queue) return;
  tr_status_t reason = stopping_error();
  tr_lock(&queue->mutex);
  queue->is_stopping = true;
  for (entry_t *entry = NULL; (entry = next_entry_locked(queue, entry));) {
    tr_timer_stop(queue->options.device->env->timers, &entry->deadline_timer);
    tr_live_job_abort_watchers(entry->live, reason);
    tr_cancel_fire(tr_live_job_cancel_token(entry->live), tr_status_clone(reason));
  }
  while (queue->attempt_count) tr_wait(&queue->attempt_ended, &queue->mutex);
  tr_unlock(&queue->mutex);
  tr_status_free(reason);
}

void tr_job_queue_destroy(tr_job_queue_t *queue) {
  if (!queue) return;
  for (entry_t *entry = next_entry_locked(queue, NULL), *next; entry; entry = next) {
    next = next_entry_locked(queue, entry);
    release_entry(&entry);
  }
  tr_table_deinit(&queue->entries);
  tr_job_store_close(queue->store);
  tr_free(queue);
}

// A live job is more recent than its row in the store.
static tr_status_t read_locked(tr_job_queue_t *queue, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  entry_t *entry = find_entry_locked(queue, id);
  return entry ? tr_live_job_read(entry->live, arena, out_job) : tr_job_store_read(queue->store, id, arena, out_job);
}

static tr_status_t find_request_locked(tr_job_queue_t *queue, const char *request_id, tr_arena_t *arena,
                                       Tryst__V1__Job **out_job) {
  Tryst__V1__Job *stored;
  tr_status_t status = tr_job_store_read_by_request(queue->store, request_id, arena, &stored);
  if (!status) return read_locked(queue, stored->id, arena, out_job);
  if (tr_status_code(status) != TR_NOT_FOUND) return status;
  tr_status_free(status);
  return TR_OK;
}

tr_status_t tr_job_queue_find_request(tr_job_queue_t *queue, const char *request_id, tr_arena_t *arena,
                                      Tryst__V1__Job **out_job) {
  *out_job = NULL;
  tr_status_t status = lock_and_open(queue);
  if (!status) status = find_request_locked(queue, request_id, arena, out_job);
  tr_unlock(&queue->mutex);
  return status;
}

tr_status_t tr_job_queue_models(tr_job_queue_t *queue, tr_model_folders_t **out_folders) {
  tr_status_t status = lock_and_open(queue);
  *out_folders = status ? NULL : tr_job_store_models(queue->store);
  tr_unlock(&queue->mutex);
  return status;
}

static tr_status_t check_folder_locked(tr_job_queue_t *queue, const char *folder) {
  for (entry_t *entry = NULL; *folder && (entry = next_entry_locked(queue, entry));) {
    const tr_live_job_info_t *other = tr_live_job_info(entry->live);
    bool has_folder = strcmp(other->checkpoint_folder, folder) == 0 || strcmp(other->export_folder, folder) == 0;
    if (has_folder && !tr_live_job_has_ended(entry->live))
      return tr_error(TR_FAILED_PRECONDITION, "job %s is using '%s'", other->id, folder);
  }
  return TR_OK;
}

tr_status_t tr_job_queue_check_folder(tr_job_queue_t *queue, const char *folder) {
  tr_status_t status = lock_and_open(queue);
  if (!status) status = check_folder_locked(queue, folder);
  tr_unlock(&queue->mutex);
  return status;
}

static tr_status_t add_locked(tr_job_queue_t *queue, const Tryst__V1__SubmitJobRequest *request, Tryst__V1__Job *job,
                              tr_cancel_t *cancel, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  TR_TRY(find_request_locked(queue, request->request_id, arena, out_job));
  if (*out_job) return TR_OK;
  TR_TRY(tr_cancel_reason(cancel));
  if (queue->entries.count >= MAX_UNFINISHED_JOBS)
    return tr_error(TR_RESOURCE_EXHAUSTED, "the master has %d unfinished jobs, which is its limit",
                    MAX_UNFINISHED_JOBS);
  TR_TRY(tr_status_annotate(check_folder_locked(queue, job->checkpoint_folder), "checkpoint"));
  TR_TRY(tr_status_annotate(check_folder_locked(queue, job->export_folder), "export"));
  job->submit_time = tr_job_clock();
  if (request->spec->timeout_seconds > 0) job->deadline = job->submit_time + request->spec->timeout_seconds;
  AUTO_ENTRY *entry = NULL;
  TR_TRY(create_entry_locked(queue, job, &entry));
  TR_TRY(tr_job_store_add(queue->store, job, request->request_id, request->spec));
  recount(queue, 0, job->state);
  enqueue_locked(entry);
  start_waiting_jobs_locked(queue);
  *out_job = job;
  return TR_OK;
}

tr_status_t tr_job_queue_add(tr_job_queue_t *queue, const Tryst__V1__SubmitJobRequest *request, Tryst__V1__Job *job,
                             tr_cancel_t *cancel, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  *out_job = NULL;
  tr_status_t status = lock_and_open(queue);
  if (!status) status = add_locked(queue, request, job, cancel, arena, out_job);
  tr_unlock(&queue->mutex);
  return status;
}

static tr_status_t add_tensors_locked(tr_job_queue_t *queue, tr_arena_t *arena, Tryst__V1__Job *job) {
  if (job->state != TR_JOB_STATE(SUCCEEDED)) return TR_OK;
  Tryst__V1__Job *results;
  TR_TRY(tr_job_store_read_results(queue->store, job->id, arena, &results));
  job->result = results->result;
  job->n_result = results->n_result;
  return TR_OK;
}

tr_status_t tr_job_queue_get(tr_job_queue_t *queue, const char *id, bool with_tensors, tr_arena_t *arena,
                             Tryst__V1__Job **out_job) {
  tr_status_t status = lock_and_open(queue);
  if (!status) status = read_locked(queue, id, arena, out_job);
  if (!status && with_tensors) status = add_tensors_locked(queue, arena, *out_job);
  tr_unlock(&queue->mutex);
  return status;
}

// Lists the jobs that were submitted before the one with `number`.
static tr_status_t list_locked(tr_job_queue_t *queue, const Tryst__V1__ListJobsRequest *request, int64_t number,
                               tr_arena_t *arena, Tryst__V1__ListJobsResponse *response) {
  size_t page_size = request->page_size ? (size_t)TR_MIN(request->page_size, MAX_PAGE_SIZE) : DEFAULT_PAGE_SIZE;
  if (!(response->job = TR_ARENA_NEW(arena, Tryst__V1__Job *, page_size))) return tr_out_of_memory();
  for (size_t bytes = 0;;) {
    int64_t last_listed = number;
    Tryst__V1__Job *job;
    TR_TRY(tr_job_store_read_earlier(queue->store, request->state, &number, arena, &job));
    if (!job) return TR_OK;
    if (response->n_job == page_size || bytes > FULL_PAGE_BYTES) {
      response->next_page_token = tr_arena_printf(arena, "%lld", (long long)last_listed);
      return response->next_page_token ? TR_OK : tr_out_of_memory();
    }
    entry_t *entry = find_entry_locked(queue, job->id);
    if (entry) TR_TRY(tr_live_job_read(entry->live, arena, &job));
    if (!request->with_history) tr_job_drop_history(job);
    bytes += protobuf_c_message_get_packed_size(&job->base);
    response->job[response->n_job++] = job;
  }
}

tr_status_t tr_job_queue_list(tr_job_queue_t *queue, const Tryst__V1__ListJobsRequest *request, tr_arena_t *arena,
                              Tryst__V1__ListJobsResponse **out_response) {
  TR_REQUIRE(request->page_size >= 0, "page_size is negative");
  char *end = "";
  int64_t number = *request->page_token ? strtoll(request->page_token, &end, 10) : INT64_MAX;
  TR_REQUIRE(!*end && number > 0, "'%.100s' is not a page_token of this service", request->page_token);
  if (!(*out_response = tr_message_new(&tryst__v1__list_jobs_response__descriptor, arena))) return tr_out_of_memory();
  tr_status_t status = lock_and_open(queue);
  if (!status) status = list_locked(queue, request, number, arena, *out_response);
  tr_unlock(&queue->mutex);
  return status;
}

// The watcher is attached under the mutex, so that tr_job_queue_stop cannot miss it.
static tr_status_t watch_locked(tr_job_queue_t *queue, const char *id, tr_job_watcher_t *watcher) {
  entry_t *entry = find_entry_locked(queue, id);
  if (entry) {
    tr_live_job_watch(entry->live, watcher);
    return TR_OK;
  }
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *job;
  TR_TRY(tr_job_store_read(queue->store, id, &arena, &job));
  tr_job_drop_history(job);
  tr_server_stream_write_message(watcher->server_stream, job);
  tr_server_stream_finish(watcher->server_stream, TR_OK);
  return TR_OK;
}

tr_status_t tr_job_queue_watch(tr_job_queue_t *queue, const char *id, tr_job_watcher_t *watcher) {
  tr_status_t status = lock_and_open(queue);
  if (!status) status = watch_locked(queue, id, watcher);
  tr_unlock(&queue->mutex);
  return status;
}

static tr_status_t cancel_locked(tr_job_queue_t *queue, const char *id) {
  AUTO_ENTRY *entry = retain_entry(find_entry_locked(queue, id));
  if (!entry) return TR_OK;
  tr_status_t reason = tr_error(TR_CANCELLED, "the job was cancelled");
  tr_status_t status = end_locked(entry, TR_JOB_STATE(CANCELLED), reason, NULL);
  tr_status_free(reason);
  return tr_status_annotate(status, "job %s has stopped, but a restart of the master would take it up again", id);
}

tr_status_t tr_job_queue_cancel(tr_job_queue_t *queue, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  tr_status_t status = lock_and_open(queue);
  if (!status) status = cancel_locked(queue, id);
  if (!status) status = read_locked(queue, id, arena, out_job);
  tr_unlock(&queue->mutex);
  return status;
}

static tr_status_t delete_locked(tr_job_queue_t *queue, const Tryst__V1__Job *job) {
  if (!tr_job_has_ended(job))
    return tr_error(TR_FAILED_PRECONDITION, "job %s is %s: cancel it first", job->id, tr_job_state_name(job->state));
  TR_TRY(tr_job_store_remove(queue->store, job->id));
  recount(queue, job->state, 0);
  entry_t *entry = find_entry_locked(queue, job->id);
  if (entry) remove_entry_locked(entry);
  return TR_OK;
}

tr_status_t tr_job_queue_delete(tr_job_queue_t *queue, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  tr_status_t status = lock_and_open(queue);
  if (!status) status = read_locked(queue, id, arena, out_job);
  if (!status) status = delete_locked(queue, *out_job);
  tr_unlock(&queue->mutex);
  return status;
}

void tr_job_queue_count(tr_job_queue_t *queue, int64_t out_counts[TR_JOB_STATE_COUNT]) {
  for (int state = 0; state < TR_JOB_STATE_COUNT; state++) out_counts[state] = queue->counts[state];
}

#include <stdlib.h>

#include "base/alloc.h"
#include "services/jobs/queue.h"
#include "services/jobs/service.h"

enum {
  DEFAULT_MAX_RUNNING = 4,
  STORE_CACHES_PER_BUDGET = 32,
  DEFAULT_PAGE_SIZE = 100,
  MAX_PAGE_SIZE = 1000,
  FULL_PAGE_BYTES = 3 << 20,  // gRPC's clients take 4 MiB unless they are told otherwise.
};

const char *tr_job_state_name(tr_job_state_t state) {
  static const char *const names[TR_JOB_STATE_COUNT] = {"unknown",   "queued", "running",
                                                        "succeeded", "failed", "cancelled"};
  return names[(unsigned)state < TR_JOB_STATE_COUNT ? state : 0];
}

tr_status_t tr_jobs_enter_locked(tr_jobs_t *jobs) {
  if (jobs->is_stopping) return tr_error(TR_UNAVAILABLE, "the master is stopping");
  if (jobs->store) return TR_OK;
  size_t cache_size = tr_memory_limit(tr_jobs_device(jobs)->memory) / STORE_CACHES_PER_BUDGET;
  return tr_job_store_open(jobs->options.state_folder, cache_size, &jobs->store);
}

tr_status_t tr_jobs_create(tr_jobs_options_t options, tr_master_t *master, tr_listener_t *listener,
                           tr_jobs_t **out_jobs) {
  tr_jobs_t *jobs = *out_jobs = TR_NEW(tr_jobs_t);
  if (!jobs) return tr_out_of_memory();
  jobs->options = options;
  if (!options.max_running) jobs->options.max_running = DEFAULT_MAX_RUNNING;
  jobs->master = master;
  tr_list_init(&jobs->queue);
  TR_TRY(tr_jobs_add_service(jobs, listener));
  if (!options.state_folder) return TR_OK;
  tr_lock(&jobs->mutex);
  tr_status_t status = tr_jobs_enter_locked(jobs);
  if (!status) status = tr_queue_recover_locked(jobs);
  tr_unlock(&jobs->mutex);
  return tr_status_annotate(status, "--state-dir");
}

void tr_jobs_stop(tr_jobs_t *jobs) {
  if (!jobs) return;
  tr_status_t reason = tr_error(TR_UNAVAILABLE, "the master is stopping");
  tr_lock(&jobs->mutex);
  jobs->is_stopping = true;
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&jobs->tickets, entry));) {
    tr_live_job_t *ticket = TR_CONTAINER_OF(entry, tr_live_job_t, entry);
    tr_timer_stop(tr_jobs_device(jobs)->env->timers, &ticket->deadline_timer);
    tr_live_job_dismiss_watchers(ticket, reason);
    tr_cancel_fire(&ticket->cancel, tr_status_clone(reason));
  }
  while (jobs->attempt_count) tr_wait(&jobs->attempt_ended, &jobs->mutex);
  tr_unlock(&jobs->mutex);
  tr_status_free(reason);
}

void tr_jobs_destroy(tr_jobs_t *jobs) {
  if (!jobs) return;
  for (tr_entry_t *entry = tr_table_next(&jobs->tickets, NULL), *next; entry; entry = next) {
    next = tr_table_next(&jobs->tickets, entry);
    tr_release(&TR_CONTAINER_OF(entry, tr_live_job_t, entry)->object);
  }
  tr_table_deinit(&jobs->tickets);
  tr_job_store_close(jobs->store);
  tr_free(jobs);
}

void tr_jobs_count(tr_jobs_t *jobs, int64_t out_counts[TR_JOB_STATE_COUNT]) {
  for (int state = 0; state < TR_JOB_STATE_COUNT; state++) out_counts[state] = jobs->counts[state];
}

tr_live_job_t *tr_jobs_find_ticket_locked(tr_jobs_t *jobs, const char *id) {
  tr_entry_t *entry = tr_table_find(&jobs->tickets, tr_str_hash(tr_str(id)));
  while (entry && strcmp(TR_CONTAINER_OF(entry, tr_live_job_t, entry)->id.text, id) != 0)
    entry = tr_table_find_next(entry);
  return entry ? TR_CONTAINER_OF(entry, tr_live_job_t, entry) : NULL;
}

tr_status_t tr_jobs_read_locked(tr_jobs_t *jobs, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  tr_live_job_t *ticket = tr_jobs_find_ticket_locked(jobs, id);
  return ticket ? tr_live_job_read(ticket, arena, out_job) : tr_job_store_read(jobs->store, id, arena, out_job);
}

static tr_status_t list_locked(tr_jobs_t *jobs, const Tryst__V1__ListJobsRequest *request, int64_t number,
                               tr_arena_t *arena, Tryst__V1__ListJobsResponse *response) {
  TR_TRY(tr_jobs_enter_locked(jobs));
  size_t page_size = request->page_size ? (size_t)TR_MIN(request->page_size, MAX_PAGE_SIZE) : DEFAULT_PAGE_SIZE;
  if (!(response->job = TR_ARENA_NEW(arena, Tryst__V1__Job *, page_size))) return tr_out_of_memory();
  for (size_t bytes = 0;;) {
    int64_t last_listed = number;
    Tryst__V1__Job *job;
    TR_TRY(tr_job_store_read_earlier(jobs->store, request->state, &number, arena, &job));
    if (!job) return TR_OK;
    if (response->n_job == page_size || bytes > FULL_PAGE_BYTES) {
      response->next_page_token = tr_arena_printf(arena, "%lld", (long long)last_listed);
      return response->next_page_token ? TR_OK : tr_out_of_memory();
    }
    tr_live_job_t *ticket = tr_jobs_find_ticket_locked(jobs, job->id);
    if (ticket) TR_TRY(tr_live_job_read(ticket, arena, &job));
    if (!request->with_history) tr_job_drop_history(job);
    bytes += protobuf_c_message_get_packed_size(&job->base);
    response->job[response->n_job++] = job;
  }
}

tr_status_t tr_jobs_list(tr_jobs_t *jobs, const Tryst__V1__ListJobsRequest *request, tr_arena_t *arena,
                         Tryst__V1__ListJobsResponse **out_response) {
  TR_REQUIRE(request->page_size >= 0, "page_size is negative");
  char *end = "";
  int64_t number = *request->page_token ? strtoll(request->page_token, &end, 10) : INT64_MAX;
  TR_REQUIRE(!*end && number > 0, "'%.100s' is not a page_token of this service", request->page_token);
  if (!(*out_response = tr_message_new(&tryst__v1__list_jobs_response__descriptor, arena))) return tr_out_of_memory();
  tr_lock(&jobs->mutex);
  tr_status_t status = list_locked(jobs, request, number, arena, *out_response);
  tr_unlock(&jobs->mutex);
  return status;
}

// The Submit call. A job is checked by planning it on the cluster, as each of its attempts will do again.
#include <inttypes.h>

#include "base/alloc.h"
#include "base/random.h"
#include "services/jobs/job_session.h"
#include "services/jobs/queue.h"
#include "services/jobs/service.h"

typedef struct {
  tr_jobs_t *jobs;
  tr_request_t *request;
  tr_arena_t arena;
  Tryst__V1__SubmitJobRequest *message;
  Tryst__V1__Job *job;
  tr_job_session_t plan;
  int32_t awaited_count;
  tr_prepared_graph_waiter_t waiter;
  tr_work_t work;
  tr_status_t status;
} submission_t;

// Leaves `*out_job` as it is unless the request has been made before.
static tr_status_t find_earlier_locked(submission_t *submission, Tryst__V1__Job **out_job) {
  tr_jobs_t *jobs = submission->jobs;
  TR_TRY(tr_jobs_enter_locked(jobs));
  Tryst__V1__Job *stored;
  tr_status_t status =
      tr_job_store_read_by_request(jobs->store, submission->message->request_id, &submission->arena, &stored);
  if (!status) return tr_jobs_read_locked(jobs, stored->id, &submission->arena, out_job);
  if (tr_status_code(status) != TR_NOT_FOUND) return status;
  tr_status_free(status);
  return TR_OK;
}

static tr_status_t check_owner_locked(tr_jobs_t *jobs, const char *folder) {
  for (tr_entry_t *entry = NULL; *folder && (entry = tr_table_next(&jobs->tickets, entry));) {
    const Tryst__V1__Job *other = TR_CONTAINER_OF(entry, tr_live_job_t, entry)->job;
    if (!tr_job_has_ended(other) && strcmp(other->checkpoint_folder, folder) == 0)
      return tr_error(TR_FAILED_PRECONDITION, "job %s is using '%s'", other->id, folder);
  }
  return TR_OK;
}

// Consumes the submission's status. If the same request has overtaken this one, its job is the answer in any case.
static tr_status_t accept_locked(submission_t *submission, Tryst__V1__Job **out_job) {
  if (!submission->message) return submission->status;
  tr_status_t status = find_earlier_locked(submission, out_job);
  if (status || *out_job) {
    tr_status_free(submission->status);
    return status;
  }
  TR_TRY(submission->status);
  TR_TRY(tr_cancel_reason(&submission->request->cancel));  // Nobody would know the id.
  Tryst__V1__Job *job = submission->job;
  const Tryst__V1__JobSpec *spec = submission->message->spec;
  if (submission->jobs->tickets.count >= TR_MAX_UNFINISHED_JOBS) {
    return tr_error(TR_RESOURCE_EXHAUSTED, "the master has %d unfinished jobs, which is its limit",
                    TR_MAX_UNFINISHED_JOBS);
  }
  TR_TRY(tr_status_annotate(check_owner_locked(submission->jobs, job->checkpoint_folder), "checkpoint"));
  job->submit_time = tr_job_clock();
  if (spec->timeout_seconds > 0) job->deadline = job->submit_time + spec->timeout_seconds;
  TR_TRY(tr_queue_add_locked(submission->jobs, job, submission->message->request_id, spec));
  *out_job = job;
  return TR_OK;
}

static void answer(submission_t *submission) {
  tr_job_session_deinit(&submission->plan);
  Tryst__V1__Job *job = NULL;
  tr_lock(&submission->jobs->mutex);
  tr_status_t status = accept_locked(submission, &job);
  tr_unlock(&submission->jobs->mutex);
  if (job) tr_job_drop_history(job);
  tr_request_reply(submission->request, status, job);
  tr_arena_deinit(&submission->arena);
  tr_free(submission);
}

static void await_next_program(tr_work_t *work);

// A task that is missing is no fault of the job, which has its retries for that.
static void on_program_ready(tr_prepared_graph_waiter_t *waiter, tr_status_t status) {
  submission_t *submission = TR_CONTAINER_OF(waiter, submission_t, waiter);
  if (tr_is_transient_error(status)) {
    tr_status_free(status);
  } else {
    submission->status = status;
  }
  submission->work.run = await_next_program;
  tr_streams_submit(tr_jobs_device(submission->jobs)->env->blocking_streams, &submission->work);
}

static void await_next_program(tr_work_t *work) {
  submission_t *submission = TR_CONTAINER_OF(work, submission_t, work);
  if (submission->status || submission->awaited_count == submission->plan.programs.count) {
    answer(submission);
    return;
  }
  submission->waiter = (tr_prepared_graph_waiter_t){.ready = on_program_ready};
  tr_prepared_graph_await(submission->plan.programs.items[submission->awaited_count++], &submission->waiter);
}

static tr_status_t describe_job(void *context) {
  submission_t *submission = context;
  tr_arena_t *arena = &submission->arena;
  const Tryst__V1__JobSpec *spec = submission->message->spec;
  Tryst__V1__Job *job = submission->job = tr_message_new(&tryst__v1__job__descriptor, arena);
  job->id = tr_arena_printf(arena, "%012" PRIx64, tr_random_id() >> 16);
  job->name = spec->name;
  job->state = TR_JOB_STATE(QUEUED);
  job->steps = spec->steps;
  job->retries_left = spec->retries;
  job->report = TR_ARENA_NEW(arena, Tryst__V1__Report *, spec->n_report);
  for (; job->n_report < spec->n_report; job->n_report++) {
    job->report[job->n_report] = tr_message_new(&tryst__v1__report__descriptor, arena);
    job->report[job->n_report]->name = spec->report[job->n_report];
  }
  job->result = TR_ARENA_NEW(arena, Tryst__V1__Result *, spec->n_fetch);
  for (; job->n_result < spec->n_fetch; job->n_result++) {
    job->result[job->n_result] = tr_message_new(&tryst__v1__result__descriptor, arena);
    job->result[job->n_result]->name = spec->fetch[job->n_result];
  }
  return TR_OK;
}

static tr_status_t check_folder(submission_t *submission) {
  tr_path_t real;
  TR_TRY(tr_checkpoint_folder_prepare(&submission->plan.folder, &real));
  TR_TRY(tr_job_check_text("its real path", real.text));
  char *path = tr_arena_strdup(&submission->arena, tr_str(real.text));
  if (!path) return tr_out_of_memory();
  submission->message->spec->checkpoint->folder = submission->job->checkpoint_folder = path;
  tr_lock(&submission->jobs->mutex);
  tr_status_t status = check_owner_locked(submission->jobs, path);
  tr_unlock(&submission->jobs->mutex);
  int64_t step;
  tr_bundle_reader_t *reader = NULL;
  if (!status) status = tr_job_session_find_start(&submission->plan, &step, &reader);
  tr_bundle_close(reader);
  return status;
}

// A request that has been made before ends here. Its error stands only if accept_locked no longer finds the job.
static tr_status_t begin(submission_t *submission) {
  Tryst__V1__SubmitJobRequest *message;
  TR_TRY(
      tr_request_unpack(submission->request, &tryst__v1__submit_job_request__descriptor, &submission->arena, &message));
  TR_TRY(tr_job_check_text("request_id", message->request_id));
  submission->message = message;
  Tryst__V1__Job *earlier = NULL;
  tr_lock(&submission->jobs->mutex);
  tr_status_t status = find_earlier_locked(submission, &earlier);
  tr_unlock(&submission->jobs->mutex);
  TR_TRY(status);
  if (earlier) return tr_error(TR_ABORTED, "job %s, which had this request_id, has just been deleted", earlier->id);
  TR_TRY(tr_job_spec_complete(message->spec));
  TR_TRY(tr_arena_guard(&submission->arena, describe_job, submission));
  TR_TRY(tr_job_session_init(&submission->plan, submission->jobs->master, submission->jobs->options.device,
                             (tr_attempt_info_t){submission->job->id, .number = TR_ONLY_A_CHECK}, message->spec));
  return message->spec->checkpoint ? tr_status_annotate(check_folder(submission), "checkpoint") : TR_OK;
}

tr_status_t tr_serve_submit(void *jobs, tr_request_t *request) {
  submission_t *submission = TR_NEW(submission_t);
  if (!submission) return tr_out_of_memory();
  submission->jobs = jobs;
  submission->request = request;
  submission->status = begin(submission);
  await_next_program(&submission->work);
  return TR_OK;
}

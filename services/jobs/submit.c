#include "services/jobs/submit.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/random.h"
#include "services/jobs/job_session.h"
#include "services/jobs/spec.h"

typedef struct {
  tr_job_queue_t *queue;
  tr_uploads_t *uploads;
  tr_model_folders_t *models;  // Set once the job may have a model there.
  tr_device_t *device;
  tr_request_t *request;
  tr_arena_t arena;
  Tryst__V1__SubmitJobRequest *message;
  Tryst__V1__Job *job;
  tr_job_session_t job_session;
  int32_t awaited_count;
  tr_prepared_graph_waiter_t waiter;
  tr_work_t work;
  tr_status_t status;
} submission_t;

// Consumes the submission's status. If a job with the same request id exists by now, that job is the answer, even if
// this submission has failed its checks.
static tr_status_t accept_job(submission_t *submission, Tryst__V1__Job **out_job) {
  const Tryst__V1__SubmitJobRequest *message = submission->message;
  if (!message) return submission->status;
  if (!submission->status) {
    return tr_job_queue_add(submission->queue, message, submission->job, &submission->request->cancel,
                            &submission->arena, out_job);
  }
  tr_status_t status = tr_job_queue_find_request(submission->queue, message->request_id, &submission->arena, out_job);
  if (!status && !*out_job) return submission->status;
  tr_status_free(submission->status);
  return status;
}

static void drop_unused_model(const submission_t *submission, const Tryst__V1__Job *accepted) {
  const Tryst__V1__JobSpec *spec = submission->message ? submission->message->spec : NULL;
  if (spec && spec->model) tr_uploads_discard(submission->uploads, spec->model->upload_id);
  if (submission->models && accepted != submission->job)
    tr_model_folders_remove(submission->models, submission->job->id);
}

static void answer(submission_t *submission) {
  const tr_checkpoints_t *checkpoints = &submission->job_session.checkpoints;
  if (!submission->status && checkpoints->spec)
    submission->status = tr_status_annotate(tr_checkpoints_check_tasks(checkpoints), "checkpoint");
  tr_job_session_deinit(&submission->job_session);
  Tryst__V1__Job *job = NULL;
  tr_status_t status = accept_job(submission, &job);
  drop_unused_model(submission, job);
  if (job) tr_job_drop_history(job);
  tr_request_reply(submission->request, status, job);
  tr_arena_deinit(&submission->arena);
  tr_free(submission);
}

static void await_next_graph(tr_work_t *work);

// A missing task is no reason to refuse the job, since its retries deal with that.
static void on_graph_ready(tr_prepared_graph_waiter_t *waiter, tr_status_t status) {
  submission_t *submission = TR_CONTAINER_OF(waiter, submission_t, waiter);
  if (tr_is_transient_error(status)) {
    tr_status_free(status);
  } else {
    submission->status = status;
  }
  submission->work.run = await_next_graph;
  tr_streams_submit(submission->device->env->blocking_streams, &submission->work);
}

static void await_next_graph(tr_work_t *work) {
  submission_t *submission = TR_CONTAINER_OF(work, submission_t, work);
  if (submission->status || submission->awaited_count == submission->job_session.prepared.count) {
    answer(submission);
    return;
  }
  submission->waiter = (tr_prepared_graph_waiter_t){.ready = on_graph_ready};
  tr_prepared_graph_await(submission->job_session.prepared.items[submission->awaited_count++], &submission->waiter);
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
  TR_TRY(tr_checkpoint_folder_prepare(&submission->job_session.checkpoints.folder, &real));
  TR_TRY(tr_job_check_text("its real path", real.text));
  char *path = tr_arena_strdup(&submission->arena, tr_str(real.text));
  if (!path) return tr_out_of_memory();
  submission->message->spec->checkpoint->folder = submission->job->checkpoint_folder = path;
  TR_TRY(tr_job_queue_check_folder(submission->queue, path));
  return tr_checkpoints_open_latest(&submission->job_session.checkpoints);
}

static tr_status_t take_upload(submission_t *submission, Tryst__V1__Model *model) {
  tr_path_t folder;
  TR_TRY(tr_job_queue_models(submission->queue, &submission->models));
  TR_TRY(tr_uploads_take(submission->uploads, model->upload_id, submission->job->id, &folder));
  return (model->folder = tr_arena_strdup(&submission->arena, tr_str(folder.text))) ? TR_OK : tr_out_of_memory();
}

// The folder of the checkpoints has been made by now, so an export folder that contains it is not empty.
static tr_status_t check_export(submission_t *submission) {
  tr_path_t real;
  TR_TRY(tr_job_model_check_export(&submission->job_session.model, &real));
  TR_TRY(tr_job_check_text("its real path", real.text));
  TR_REQUIRE(strcmp(real.text, submission->job->checkpoint_folder) != 0, "'%s' is the folder of the checkpoints",
             real.text);
  char *path = tr_arena_strdup(&submission->arena, tr_str(real.text));
  submission->message->spec->export_folder = submission->job->export_folder = path;
  return path ? TR_OK : tr_out_of_memory();
}

// A repeated request skips the checks by failing. The client gets that error only if accept_job no longer finds the
// earlier job.
static tr_status_t check_request(submission_t *submission, tr_master_t *master) {
  Tryst__V1__SubmitJobRequest *message;
  TR_TRY(
      tr_request_unpack(submission->request, &tryst__v1__submit_job_request__descriptor, &submission->arena, &message));
  TR_TRY(tr_job_check_text("request_id", message->request_id));
  submission->message = message;
  Tryst__V1__Job *earlier = NULL;
  TR_TRY(tr_job_queue_find_request(submission->queue, message->request_id, &submission->arena, &earlier));
  if (earlier) return tr_error(TR_ABORTED, "job %s, which had this request_id, has just been deleted", earlier->id);
  TR_TRY(tr_job_spec_complete(message->spec));
  TR_TRY(tr_arena_guard(&submission->arena, describe_job, submission));
  Tryst__V1__Model *model = message->spec->model;
  if (model && *model->upload_id) TR_TRY(take_upload(submission, model));
  TR_TRY(tr_job_session_init(&submission->job_session, master, submission->device,
                             (tr_attempt_info_t){submission->job->id, .number = TR_ONLY_A_CHECK}, message->spec));
  if (message->spec->checkpoint) TR_TRY(tr_status_annotate(check_folder(submission), "checkpoint"));
  if (*message->spec->export_folder) TR_TRY(tr_status_annotate(check_export(submission), "export"));
  return tr_job_model_verify(&submission->job_session.model);
}

tr_status_t tr_job_serve_submit(tr_job_queue_t *queue, tr_uploads_t *uploads, tr_master_t *master, tr_device_t *device,
                                tr_request_t *request) {
  submission_t *submission = TR_NEW(submission_t);
  if (!submission) return tr_out_of_memory();
  submission->queue = queue;
  submission->uploads = uploads;
  submission->device = device;
  submission->request = request;
  submission->status = check_request(submission, master);
  await_next_graph(&submission->work);
  return TR_OK;
}

#include "services/jobs/jobs.h"

#include "base/alloc.h"
#include "rpc/grpc/service.h"
#include "services/jobs/queue.h"
#include "services/jobs/submit.h"
#include "services/jobs/watch.h"

enum { DEFAULT_MAX_RUNNING = 4, DEFAULT_UPLOAD_SECONDS = 120 };

// No field changes after tr_jobs_create.
struct tr_jobs {
  tr_master_t *master;
  tr_device_t *device;
  tr_job_queue_t *queue;
  tr_uploads_t *uploads;
  tr_service_t service;
};

static tr_status_t serve_submit(void *owner, tr_request_t *request) {
  tr_jobs_t *jobs = owner;
  return tr_job_serve_submit(jobs->queue, jobs->uploads, jobs->master, jobs->device, request);
}

static tr_status_t serve_upload(void *owner, tr_request_t *request) {
  return tr_uploads_serve(((tr_jobs_t *)owner)->uploads, request);
}

static void serve_watch(void *owner, tr_server_stream_t *server_stream) {
  tr_jobs_t *jobs = owner;
  tr_job_serve_watch(jobs->queue, jobs->service.blocking_streams, server_stream);
}

static tr_status_t reply_with_job(tr_request_t *request, Tryst__V1__Job *job, bool with_history) {
  if (!with_history) tr_job_drop_history(job);
  return tr_request_succeed(request, job);
}

static tr_status_t serve_get(void *owner, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__GetJobRequest *message;
  Tryst__V1__Job *job = NULL;
  TR_TRY(tr_request_unpack(request, &tryst__v1__get_job_request__descriptor, &arena, &message));
  TR_TRY(tr_job_queue_get(((tr_jobs_t *)owner)->queue, message->id, message->with_tensors, &arena, &job));
  return reply_with_job(request, job, message->with_history);
}

static tr_status_t serve_cancel(void *owner, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__CancelJobRequest *message;
  Tryst__V1__Job *job = NULL;
  TR_TRY(tr_request_unpack(request, &tryst__v1__cancel_job_request__descriptor, &arena, &message));
  TR_TRY(tr_job_queue_cancel(((tr_jobs_t *)owner)->queue, message->id, &arena, &job));
  return reply_with_job(request, job, false);
}

static tr_status_t serve_delete(void *owner, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__DeleteJobRequest *message;
  Tryst__V1__Job *job = NULL;
  TR_TRY(tr_request_unpack(request, &tryst__v1__delete_job_request__descriptor, &arena, &message));
  TR_TRY(tr_job_queue_delete(((tr_jobs_t *)owner)->queue, message->id, &arena, &job));
  return reply_with_job(request, job, false);
}

static tr_status_t serve_list(void *owner, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__ListJobsRequest *message;
  Tryst__V1__ListJobsResponse *response = NULL;
  TR_TRY(tr_request_unpack(request, &tryst__v1__list_jobs_request__descriptor, &arena, &message));
  TR_TRY(tr_jobs_list(owner, message, &arena, &response));
  return tr_request_succeed(request, response);
}

static tr_status_t add_methods(tr_jobs_t *jobs, tr_listener_t *listener) {
  // Every method may wait for the disk, so all of them run on the blocking streams.
  static const tr_method_t methods[] = {
      {TR_JOBS_METHOD("Submit"), serve_submit, .may_take_long = true},
      {TR_JOBS_METHOD("Upload"), serve_upload, .may_take_long = true},
      {TR_JOBS_METHOD("Get"), serve_get, .may_take_long = true},
      {TR_JOBS_METHOD("List"), serve_list, .may_take_long = true},
      {TR_JOBS_METHOD("Cancel"), serve_cancel, .may_take_long = true},
      {TR_JOBS_METHOD("Delete"), serve_delete, .may_take_long = true},
      {0},
  };
  jobs->service = (tr_service_t){.owner = jobs,
                                 .blocking_streams = jobs->device->env->blocking_streams,
                                 .max_request_size = tr_master_limits(jobs->master).max_request_size};
  TR_TRY(tr_service_add_methods(&jobs->service, listener, methods));
  return tr_listener_add_server_stream(listener, TR_JOBS_METHOD("Watch"), serve_watch, jobs);
}

tr_status_t tr_jobs_create(tr_jobs_options_t options, tr_master_t *master, tr_listener_t *listener,
                           tr_jobs_t **out_jobs) {
  tr_jobs_t *jobs = *out_jobs = TR_NEW(tr_jobs_t);
  if (!jobs) return tr_out_of_memory();
  jobs->master = master;
  jobs->device = options.device;
  int64_t max_running = options.max_running ? options.max_running : DEFAULT_MAX_RUNNING;
  TR_TRY(tr_job_queue_create(&(tr_job_queue_options_t){master, options.device, options.state_folder, max_running},
                             &jobs->queue));
  int64_t upload_timeout = options.upload_timeout ? options.upload_timeout : DEFAULT_UPLOAD_SECONDS * TR_SECOND;
  TR_TRY(tr_uploads_create(jobs->queue, options.device->env, upload_timeout, &jobs->uploads));
  TR_TRY(add_methods(jobs, listener));
  return options.state_folder ? tr_status_annotate(tr_job_queue_recover(jobs->queue), "--state-dir") : TR_OK;
}

tr_status_t tr_jobs_list(tr_jobs_t *jobs, const Tryst__V1__ListJobsRequest *request, tr_arena_t *arena,
                         Tryst__V1__ListJobsResponse **out_response) {
  return tr_job_queue_list(jobs->queue, request, arena, out_response);
}

void tr_jobs_count(tr_jobs_t *jobs, int64_t out_counts[TR_JOB_STATE_COUNT]) {
  tr_job_queue_count(jobs->queue, out_counts);
}

void tr_jobs_stop(tr_jobs_t *jobs) {
  if (!jobs) return;
  tr_uploads_stop(jobs->uploads);
  tr_job_queue_stop(jobs->queue);
}

void tr_jobs_destroy(tr_jobs_t *jobs) {
  if (!jobs) return;
  tr_uploads_destroy(jobs->uploads);
  tr_job_queue_destroy(jobs->queue);
  tr_free(jobs);
}

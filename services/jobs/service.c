#include "services/jobs/service.h"

#include "services/jobs/queue.h"

// A method whose request names a job, and whose response is that job.
typedef tr_status_t job_method_fn(tr_jobs_t *jobs, const void *request, tr_arena_t *arena, Tryst__V1__Job **out_job);

static tr_status_t read_briefly_locked(tr_jobs_t *jobs, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  TR_TRY(tr_jobs_read_locked(jobs, id, arena, out_job));
  tr_job_drop_history(*out_job);
  return TR_OK;
}

static tr_status_t get_locked(tr_jobs_t *jobs, const void *message, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  const Tryst__V1__GetJobRequest *request = message;
  TR_TRY((request->with_history ? tr_jobs_read_locked : read_briefly_locked)(jobs, request->id, arena, out_job));
  if (!request->with_tensors || (*out_job)->state != TR_JOB_STATE(SUCCEEDED)) return TR_OK;
  Tryst__V1__Job *results;
  TR_TRY(tr_job_store_read_results(jobs->store, request->id, arena, &results));
  (*out_job)->result = results->result;
  (*out_job)->n_result = results->n_result;
  return TR_OK;
}

static tr_status_t cancel_locked(tr_jobs_t *jobs, const void *message, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  const Tryst__V1__CancelJobRequest *request = message;
  TR_TRY(tr_queue_cancel_locked(jobs, request->id));
  return read_briefly_locked(jobs, request->id, arena, out_job);
}

static tr_status_t delete_locked(tr_jobs_t *jobs, const void *message, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  const Tryst__V1__DeleteJobRequest *request = message;
  TR_TRY(read_briefly_locked(jobs, request->id, arena, out_job));
  return tr_queue_delete_locked(jobs, request->id);
}

static tr_status_t serve_job_method(tr_jobs_t *jobs, tr_request_t *request, const ProtobufCMessageDescriptor *type,
                                    job_method_fn *answer_locked) {
  TR_AUTO_ARENA arena = {0};
  void *message;
  TR_TRY(tr_request_unpack(request, type, &arena, &message));
  Tryst__V1__Job *job = NULL;
  tr_lock(&jobs->mutex);
  tr_status_t status = tr_jobs_enter_locked(jobs);
  if (!status) status = answer_locked(jobs, message, &arena, &job);
  tr_unlock(&jobs->mutex);
  return status ? status : tr_request_succeed(request, job);
}

static tr_status_t serve_get(void *jobs, tr_request_t *request) {
  return serve_job_method(jobs, request, &tryst__v1__get_job_request__descriptor, get_locked);
}

static tr_status_t serve_cancel(void *jobs, tr_request_t *request) {
  return serve_job_method(jobs, request, &tryst__v1__cancel_job_request__descriptor, cancel_locked);
}

static tr_status_t serve_delete(void *jobs, tr_request_t *request) {
  return serve_job_method(jobs, request, &tryst__v1__delete_job_request__descriptor, delete_locked);
}

static tr_status_t serve_list(void *jobs, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__ListJobsRequest *message;
  Tryst__V1__ListJobsResponse *response = NULL;
  TR_TRY(tr_request_unpack(request, &tryst__v1__list_jobs_request__descriptor, &arena, &message));
  TR_TRY(tr_jobs_list(jobs, message, &arena, &response));
  return tr_request_succeed(request, response);
}

tr_status_t tr_jobs_add_service(tr_jobs_t *jobs, tr_listener_t *listener) {
  static const tr_method_t methods[] = {
      {TR_JOBS_METHOD("Submit"), tr_serve_submit, .may_take_long = true},
      {TR_JOBS_METHOD("Get"), serve_get, .may_take_long = true},
      {TR_JOBS_METHOD("List"), serve_list, .may_take_long = true},
      {TR_JOBS_METHOD("Cancel"), serve_cancel, .may_take_long = true},
      {TR_JOBS_METHOD("Delete"), serve_delete, .may_take_long = true},
      {0},
  };
  jobs->service = (tr_service_t){jobs, jobs->options.device->env->blocking_streams,
                                 tr_master_limits(jobs->master).max_request_size};
  TR_TRY(tr_service_add_methods(&jobs->service, listener, methods));
  return tr_listener_add_server_stream(listener, TR_JOBS_METHOD("Watch"), tr_serve_watch, jobs);
}

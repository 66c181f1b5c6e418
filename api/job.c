#include "api/job.h"

#include <math.h>

#include "api/array.h"
#include "base/alloc.h"
#include "monitor/json.h"
#include "tensor/proto.h"

tr_status_t tr_job_call(tr_channel_t *channel, const char *method, const void *request, int64_t deadline,
                        tryst_job_t **out_job) {
  if (out_job) *out_job = NULL;
  TR_AUTO(job) *job = TR_NEW(tryst_job_t);
  if (!job) return tr_out_of_memory();
  TR_TRY(tr_channel_call(channel, method, request, deadline, &tryst__v1__job__descriptor, &job->arena, &job->message));
  if (out_job) *out_job = TR_TAKE(job);
  return TR_OK;
}

tryst_status_t tryst_job_get(tryst_client_t *client, const char *id, tryst_list_t options, int64_t timeout_ms,
                             tryst_job_t **out_job) {
  static const tr_flag_t flags[] = {{"results", NULL, "", 0}, {0}};
  *out_job = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(flags), options, &arguments));
  Tryst__V1__GetJobRequest request = TRYST__V1__GET_JOB_REQUEST__INIT;
  request.id = (char *)id;
  request.with_tensors = tr_flag(&arguments, "results") != NULL;
  return tr_job_call(client->channel, TR_JOBS_METHOD("Get"), &request, tr_deadline_of_timeout(timeout_ms), out_job);
}

tryst_status_t tryst_job_cancel(tryst_client_t *client, const char *id, int64_t timeout_ms, tryst_job_t **out_job) {
  Tryst__V1__CancelJobRequest request = TRYST__V1__CANCEL_JOB_REQUEST__INIT;
  request.id = (char *)id;
  return tr_job_call(client->channel, TR_JOBS_METHOD("Cancel"), &request, tr_deadline_of_timeout(timeout_ms), out_job);
}

tryst_status_t tryst_job_delete(tryst_client_t *client, const char *id, int64_t timeout_ms, tryst_job_t **out_job) {
  Tryst__V1__DeleteJobRequest request = TRYST__V1__DELETE_JOB_REQUEST__INIT;
  request.id = (char *)id;
  return tr_job_call(client->channel, TR_JOBS_METHOD("Delete"), &request, tr_deadline_of_timeout(timeout_ms), out_job);
}

const tr_flag_t tr_list_flags[] = {
    {"state", "STATE", "only queued, running, succeeded, failed or cancelled ones", 0},
    {0},
};

static tr_status_t read_state(const char *name, tr_job_state_t *out_state) {
  for (int state = TR_JOB_STATE(QUEUED); state < TR_JOB_STATE_COUNT; state++) {
    *out_state = state;
    if (strcasecmp(name, tr_job_state_name(state)) == 0) return TR_OK;
  }
  return tr_invalid("--state: '%s' is not queued, running, succeeded, failed or cancelled", name);
}

tryst_status_t tryst_job_list(tryst_client_t *client, tryst_list_t options, tryst_job_fn *visit, void *context,
                              int64_t timeout_ms) {
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_list_flags), options, &arguments));
  Tryst__V1__ListJobsRequest request = TRYST__V1__LIST_JOBS_REQUEST__INIT;
  if (tr_flag(&arguments, "state")) TR_TRY(read_state(tr_flag(&arguments, "state"), &request.state));
  TR_AUTO_FREE char *token = NULL;
  do {
    TR_AUTO_ARENA arena = {0};
    Tryst__V1__ListJobsResponse *page = NULL;
    TR_TRY(tr_channel_call(client->channel, TR_JOBS_METHOD("List"), &request, deadline,
                           &tryst__v1__list_jobs_response__descriptor, &arena, &page));
    for (size_t i = 0; i < page->n_job; i++) {
      if (!visit(context, &(tryst_job_t){.message = page->job[i]})) return TR_OK;
    }
    tr_free(token);
    if (!(request.page_token = token = tr_strdup(page->next_page_token))) return tr_out_of_memory();
  } while (*token);
  return TR_OK;
}

void tryst_job_destroy(tryst_job_t *job) {
  if (job) tr_arena_deinit(&job->arena);
  tr_free(job);
}

const char *tryst_job_id(const tryst_job_t *job) { return job->message->id; }

const char *tryst_job_name(const tryst_job_t *job) { return job->message->name; }

tryst_job_state_t tryst_job_state(const tryst_job_t *job) { return (tryst_job_state_t)job->message->state; }

int64_t tryst_job_steps_done(const tryst_job_t *job) { return job->message->step; }

int64_t tryst_job_steps(const tryst_job_t *job) { return job->message->steps; }

double tryst_job_steps_per_second(const tryst_job_t *job) { return job->message->steps_per_second; }

double tryst_job_report(const tryst_job_t *job, const char *name) {
  for (size_t i = 0; i < job->message->n_report; i++) {
    const Tryst__V1__Report *report = job->message->report[i];
    if (report->step && strcmp(report->name, name) == 0) return report->value;
  }
  return NAN;
}

tryst_status_t tryst_job_error(const tryst_job_t *job) {
  int32_t code = job->message->error_code;
  if (!code) return TR_OK;
  return tr_error(code > 0 && code <= TR_UNAUTHENTICATED ? (tr_code_t)code : TR_UNKNOWN, "%s", job->message->error);
}

Tryst__V1__Result *tr_job_find_result(const tryst_job_t *job, const char *name) {
  for (size_t i = 0; i < job->message->n_result; i++) {
    if (strcmp(job->message->result[i]->name, name) == 0) return job->message->result[i];
  }
  return NULL;
}

const char *tryst_job_result_name(const tryst_job_t *job, size_t index) {
  return index < job->message->n_result ? job->message->result[index]->name : NULL;
}

tryst_status_t tryst_job_result(const tryst_job_t *job, const char *name, tryst_array_t **out_array) {
  *out_array = NULL;
  const Tryst__V1__Result *result = tr_job_find_result(job, name);
  if (!result) return tr_error(TR_NOT_FOUND, "job %s does not fetch '%s'", job->message->id, name);
  if (!result->tensor) {
    return tr_error(TR_FAILED_PRECONDITION, "there is no value for '%s': %s", name,
                    tryst_job_state(job) == TRYST_JOB_SUCCEEDED ? "get the job with the option 'results'"
                                                                : "the job has not succeeded");
  }
  tr_tensor_t tensor;
  TR_TRY(tr_tensor_from_proto(NULL, result->tensor, &tensor));
  return tr_array_of_tensor(&tensor, out_array);
}

tryst_status_t tryst_job_format_json(const tryst_job_t *job, char **out_json) {
  TR_AUTO_BUF text = {0};
  tr_message_to_json(job->message, &text);
  return tr_text_of_buf(&text, out_json);
}

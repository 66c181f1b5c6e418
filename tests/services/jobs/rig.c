#include "tests/services/jobs/rig.h"

#include <stdio.h>
#include <unistd.h>

#include "proto/text_format.h"

static tr_arena_t arena;

int clean_up_jobs(void **state) {
  tr_arena_deinit(&arena);
  return clean_up_faults(state);
}

void start_master_of(rig_t *rig, const char *const *flags) {
  const char *words[32] = {"master", "--cluster", rig->cluster.spec, "--listen", rig->target};
  for (int i = 0; flags && flags[i]; i++) words[5 + i] = flags[i];
  rig->master = test_spawn_with(words);
  test_process_read_line(rig->master);
}

rig_t start_rig(const char *const *flags) {
  rig_t rig = {test_cluster_start(NULL), .target = test_free_address()};
  start_master_of(&rig, flags);
  return rig;
}

void end_process(test_process_t *process, int signal_number) {
  test_process_signal(process, signal_number);
  test_outcome_t outcome = test_process_wait(process);
  if (outcome.status != (signal_number == SIGTERM ? 0 : 128 + signal_number))
    fail_msg("status %d: %s", outcome.status, outcome.errors);
}

const char *fresh_path(const char *name) {
  static int count;
  return test_scratch_path(test_format("%s-%d-%d", name, getpid(), count++));
}

bool exists(const char *folder, const char *name) { return access(test_format("%s/%s", folder, name), F_OK) == 0; }

const char *read_text(const char *path) {
  char text[1 << 14];
  FILE *file = fopen(path, "r");
  size_t size = fread(text, 1, sizeof text, file);
  fclose(file);
  assert_in_range(size, 1, sizeof text - 1);
  return test_format("%.*s", (int)size, text);
}

void touch(const char *path) { assert_int_equal(fclose(fopen(path, "w")), 0); }

static const ProtobufCMethodDescriptor *find_method(const char *name) {
  return protobuf_c_service_descriptor_get_method_by_name(&tryst__v1__jobs__descriptor, name);
}

static void *parse_request(const char *method, const char *text) {
  void *message = NULL;
  assert_ok(tr_message_parse_text(find_method(method)->input, tr_str(text), &arena, &message));
  return message;
}

// Each call has a channel of its own, because masters come and go.
tr_status_t try_call(const char *target, const char *method, const char *request, void *out_response) {
  tr_channel_t *channel;
  assert_ok(tr_channel_create(target, &channel));
  tr_status_t status =
      tr_channel_call(channel, test_format("/tryst.v1.Jobs/%s", method), parse_request(method, request),
                      tr_now() + TEST_TIMEOUT, find_method(method)->output, &arena, out_response);
  tr_channel_destroy(channel);
  return status;
}

void *call(const char *target, const char *method, const char *request) {
  void *response = NULL;
  assert_ok(try_call(target, method, request, &response));
  return response;
}

tr_status_t try_submit(const char *target, const char *spec, const char *request_id, Tryst__V1__Job **out_job) {
  return try_call(target, "Submit",
                  test_format("request_id: '%s' spec { %s graph { %s } }", request_id, spec, read_text(GRAPH)),
                  out_job);
}

const char *submit(const char *target, const char *spec) {
  Tryst__V1__Job *job = NULL;
  assert_ok(try_submit(target, spec, "", &job));
  return job->id;
}

Tryst__V1__Job *get(const char *target, const char *id) {
  return call(target, "Get", test_format("id: '%s' with_history: true", id));
}

static tr_status_t note_state(void *context, void *job) {
  *(bool *)context = tr_job_has_ended(job);
  return TR_OK;
}

Tryst__V1__Job *await_end(const char *target, const char *id) {
  tr_channel_t *channel;
  assert_ok(tr_channel_create(target, &channel));
  bool has_ended = false;
  tr_status_t status =
      tr_channel_stream(channel, "/tryst.v1.Jobs/Watch", parse_request("Watch", test_format("id: '%s'", id)),
                        tr_now() + 4 * TEST_TIMEOUT, &tryst__v1__job__descriptor, note_state, &has_ended);
  tr_channel_destroy(channel);
  assert_ok(status);
  assert_true(has_ended);
  return get(target, id);
}

void assert_total(const Tryst__V1__Job *job, int steps) {
  if (job->state != TR_JOB_STATE(SUCCEEDED)) fail_msg("the job is %s: %s", tr_job_state_name(job->state), job->error);
  assert_int_equal(job->step, steps);
  assert_string_equal(job->result[0]->text, test_format("%d", 3 * steps));
}

void assert_failed(const Tryst__V1__Job *job, tr_code_t code, const char *text) {
  assert_int_equal(job->state, TR_JOB_STATE(FAILED));
  assert_fails(tr_error((tr_code_t)job->error_code, "%s", job->error), code, text);
}

const char *counting(int steps) {
  return test_format("init: 'init' step: 'tick' report: 'tick' fetch: 'total' steps: %d", steps);
}

const char *gated(int steps, int stop_at, const char *gate) {
  return test_format("%s step: 'gated_tick' feed { name: 'stop_at' literal: '%d' } feed { name: 'gate' literal: '%s' }",
                     counting(steps), stop_at, gate);
}

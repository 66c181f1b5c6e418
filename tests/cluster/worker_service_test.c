// WorkerService, called as a stock master and its peers call it. tests/mixed has the real ones.
#include "proto/worker_service.h"

#include <inttypes.h>
#include <semaphore.h>

#include "proto/eager.pb-c.h"
#include "proto/text_format.h"
#include "proto/worker.pb-c.h"
#include "rpc/grpc/async_client.h"
#include "services/eager/paths.h"
#include "tests/cluster/faults.h"
#include "tests/support/graphs.h"

#define HERE PS_0 "/device:CPU:0"
#define THERE PS_1 "/device:CPU:0"
#define MASTER "/job:worker/replica:0/task:0"

typedef struct {
  test_cluster_t cluster;
  tr_event_loop_t *loop;
  tr_async_client_t *client;
  tr_arena_t arena;
  uint64_t incarnations[2];  // Of the ps tasks.
  bool is_sessionless;
} scene_t;

static scene_t scene;

typedef struct {
  tr_unary_t unary;
  sem_t ended;
  tr_status_t status;
  tr_buf_t response;
} call_t;

static void record(tr_unary_t *unary, tr_status_t status, tr_reader_t response) {
  call_t *call = TR_CONTAINER_OF(unary, call_t, unary);
  size_t size = response.remaining;
  if (size) tr_reader_read(&response, tr_buf_extend(&call->response, size), size);
  call->status = status;
  sem_post(&call->ended);
}

static call_t *start(int task, const char *method, const void *request, int64_t timeout) {
  call_t *call = TR_ARENA_NEW(&scene.arena, call_t, 1);
  call->unary = (tr_unary_t){scene.cluster.addresses[task], NULL, method, tr_now() + timeout, .done = record};
  sem_init(&call->ended, 0, 0);
  tr_unary_start_message(scene.client, &call->unary, request);
  return call;
}

// `type` is NULL to drop the response.
static tr_status_t finish(call_t *call, const ProtobufCMessageDescriptor *type, void *out_response) {
  while (sem_wait(&call->ended)) continue;
  TR_AUTO_BUF response = call->response;
  if (type) assert_ok(tr_message_unpack(type, tr_buf_str(&response), &scene.arena, out_response));
  return call->status;
}

static tr_status_t call_ps_0(const char *method, const void *request) {
  return finish(start(TEST_PS_0, method, request, TEST_TIMEOUT), NULL, NULL);
}

static uint64_t incarnation_of(int task) {
  Tensorflow__GetStatusResponse *status;
  assert_ok(finish(start(task, TR_WORKER_PATH("GetStatus"), NULL, TEST_TIMEOUT),
                   &tensorflow__get_status_response__descriptor, &status));
  assert_int_equal(status->n_device_attributes, 1);
  return status->device_attributes[0]->incarnation;
}

static void open_session(int task, const char *handle, uint64_t master_incarnation) {
  Tensorflow__CreateWorkerSessionRequest request = TENSORFLOW__CREATE_WORKER_SESSION_REQUEST__INIT;
  request.session_handle = (char *)handle;
  request.master_task = MASTER;
  request.master_incarnation = (int64_t)master_incarnation;
  assert_ok(finish(start(task, TR_WORKER_PATH("CreateWorkerSession"), &request, TEST_TIMEOUT), NULL, NULL));
}

static void begin(const char *const *flags) {
  scene = (scene_t){.cluster = test_cluster_plan()};
  assert_ok(tr_event_loop_create(NULL, &scene.loop));
  assert_ok(tr_async_client_create(scene.loop, NULL, 0, &scene.client));
  for (int task = TEST_PS_0; task <= TEST_PS_1; task++) {
    test_cluster_start_task(&scene.cluster, task, flags);
    scene.incarnations[task] = incarnation_of(task);
    open_session(task, "session", 1);
  }
}

static int end(void **state) {
  tr_async_client_close(scene.client);
  tr_event_loop_destroy(scene.loop);
  tr_async_client_destroy(scene.client);
  tr_arena_deinit(&scene.arena);
  return clean_up_faults(state);
}

// The attrs and the key of the edge from ps:0 to `receiver`. One that stays on ps:0 is the client's.
static const char *edge(const char *name, const char *receiver) {
  return test_format("tensor_name='%s' send_device='" HERE "' send_device_incarnation=%" PRId64
                     " recv_device='%s' client_terminated=%s",
                     name, (int64_t)scene.incarnations[0], receiver, strcmp(receiver, HERE) == 0 ? "true" : "false");
}

static char *key(const char *name, const char *receiver) {
  return (char *)test_format(HERE ";%016" PRIx64 ";%s;%s;0:0", scene.incarnations[0], receiver, name);
}

// Gives a request to run the graph.
static Tensorflow__RunGraphRequest register_graph(int task, const char *text) {
  Tensorflow__RegisterGraphRequest request = TENSORFLOW__REGISTER_GRAPH_REQUEST__INIT;
  Tensorflow__RunGraphRequest run = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
  Tensorflow__RegisterGraphResponse *response;
  request.session_handle = run.session_handle = "session";
  request.create_worker_session_called = run.create_worker_session_called = !scene.is_sessionless;
  request.graph_def = test_graph_def(&scene.arena, text);
  assert_ok(finish(start(task, TR_WORKER_PATH("RegisterGraph"), &request, TEST_TIMEOUT),
                   &tensorflow__register_graph_response__descriptor, &response));
  run.graph_handle = response->graph_handle;
  return run;
}

static Tensorflow__RunGraphRequest register_sender(void) {
  return register_graph(TEST_PS_0, test_format("seven = Const() value=7\nout = _Send(seven) %s\n", edge("out", THERE)));
}

static Tensorflow__RecvTensorRequest pull_request(int64_t step_id) {
  Tensorflow__RecvTensorRequest request = TENSORFLOW__RECV_TENSOR_REQUEST__INIT;
  request.step_id = step_id;
  request.rendezvous_key = key("out", THERE);
  return request;
}

static call_t *start_pull(int64_t step_id, int64_t timeout) {
  Tensorflow__RecvTensorRequest request = pull_request(step_id);
  return start(TEST_PS_0, TR_WORKER_PATH("RecvTensor"), &request, timeout);
}

static int32_t scalar_of(const Tensorflow__TensorProto *tensor) {
  int32_t value;
  assert_int_equal(tensor->tensor_content.len, sizeof value);
  memcpy(&value, tensor->tensor_content.data, sizeof value);
  return value;
}

static int32_t pulled(call_t *pull) {
  Tensorflow__RecvTensorResponse *response;
  assert_ok(finish(pull, &tensorflow__recv_tensor_response__descriptor, &response));
  return scalar_of(response->tensor);
}

static void assert_nothing_to_pull(int64_t step_id) {
  assert_int_equal(code_of(finish(start_pull(step_id, 100 * TR_MILLISECOND), NULL, NULL)), TR_DEADLINE_EXCEEDED);
}

static tr_status_t run(Tensorflow__RunGraphRequest request, int64_t step_id) {
  request.step_id = step_id;
  return call_ps_0(TR_WORKER_PATH("RunGraph"), &request);
}

static void clean_up_step(int64_t step_id) {
  Tensorflow__CleanupGraphRequest request = TENSORFLOW__CLEANUP_GRAPH_REQUEST__INIT;
  request.step_id = step_id;
  assert_ok(call_ps_0(TR_WORKER_PATH("CleanupGraph"), &request));
}

static void a_tensor_is_pulled_once_before_or_after_its_run_until_the_clean_up(TR_UNUSED void **state) {
  begin(NULL);
  Tensorflow__RunGraphRequest sender = register_sender();
  call_t *early = start_pull(1, TEST_TIMEOUT);
  assert_nothing_to_pull(1);
  assert_ok(run(sender, 1));
  assert_int_equal(pulled(early), 7);

  assert_ok(run(sender, -2));
  assert_int_equal(pulled(start_pull(-2, TEST_TIMEOUT)), 7);
  assert_nothing_to_pull(-2);

  assert_ok(run(sender, 3));
  clean_up_step(3);
  assert_nothing_to_pull(3);
}

static void a_pull_is_refused_for_an_old_incarnation_a_repeat_or_a_bad_key(TR_UNUSED void **state) {
  begin(NULL);
  assert_ok(run(register_sender(), 1));
  Tensorflow__RecvTensorRequest request = pull_request(1);
  request.request_id = 5;
  assert_ok(call_ps_0(TR_WORKER_PATH("RecvTensor"), &request));
  assert_fails(call_ps_0(TR_WORKER_PATH("RecvTensor"), &request), TR_ABORTED, "twice");
  scene.incarnations[0]++;
  request = pull_request(1);
  assert_fails(call_ps_0(TR_WORKER_PATH("RecvTensor"), &request), TR_ABORTED, PS_0 " has restarted");
  const char *const bad_keys[] = {"",          ";",          "a;1;0:0",      "a;x;b;c;0:0",
                                  "a;1;b;c;0", "a;1;b;c;0:", "a;1;b;c;0:0x", "a;1;b;c;f:0"};
  for (size_t i = 0; i < TR_COUNT_OF(bad_keys); i++) {
    request.rendezvous_key = (char *)bad_keys[i];
    assert_fails(call_ps_0(TR_WORKER_PATH("RecvTensor"), &request), TR_INVALID_ARGUMENT, "not a rendezvous key");
  }
}

static void a_failed_step_gives_its_error_to_earlier_and_later_pulls(TR_UNUSED void **state) {
  begin(NULL);
  Tensorflow__RunGraphRequest sender = register_graph(
      TEST_PS_0, test_format("unfed = Placeholder() dtype=int32\nout = _Send(unfed) %s\n", edge("out", THERE)));
  call_t *early = start_pull(1, TEST_TIMEOUT);
  assert_fails(run(sender, 1), TR_INVALID_ARGUMENT, "'unfed'");
  assert_fails(finish(early, NULL, NULL), TR_INVALID_ARGUMENT, "'unfed'");
  assert_fails(finish(start_pull(1, TEST_TIMEOUT), NULL, NULL), TR_INVALID_ARGUMENT, "'unfed'");
}

static void errors_are_held_back_for_a_stock_master_even_when_the_task_stops(TR_UNUSED void **state) {
  begin(NULL);
  Tensorflow__RunGraphRequest unknown = register_sender();
  unknown.graph_handle = "unknown";
  unknown.store_errors_in_response_body = true;
  Tensorflow__RunGraphResponse *response;
  int64_t earliest = tr_now() + 70 * TR_MILLISECOND;
  assert_ok(finish(start(TEST_PS_0, TR_WORKER_PATH("RunGraph"), &unknown, TEST_TIMEOUT),
                   &tensorflow__run_graph_response__descriptor, &response));
  assert_true(tr_now() >= earliest);
  assert_int_equal(response->status_code, TR_ABORTED);

  call_t *waiting = start_pull(1, TEST_TIMEOUT);
  scene.incarnations[0]++;
  earliest = tr_now() + 20 * TR_MILLISECOND;
  assert_fails(finish(start_pull(1, TEST_TIMEOUT), NULL, NULL), TR_ABORTED, "has restarted");
  assert_true(tr_now() >= earliest);

  test_process_signal(scene.cluster.tasks[TEST_PS_0], SIGTERM);
  assert_int_not_equal(code_of(finish(waiting, NULL, NULL)), TR_CODE_OK);
  assert_int_equal(test_process_wait(scene.cluster.tasks[TEST_PS_0]).status, 0);
}

static void feeds_and_fetches_go_by_key_and_a_clean_up_ends_a_run_that_waits(TR_UNUSED void **state) {
  begin(NULL);
  Tensorflow__RunGraphRequest request =
      register_graph(TEST_PS_0, test_format("x = _Recv() tensor_type=int32 %s\ny = AddV2(x, x)\nfetch = _Send(y) %s\n"
                                            "seven = Const() value=7\nout = _Send(seven) %s\n",
                                            edge("x", HERE), edge("y", HERE), edge("out", THERE)));
  call_t *unfed = start(TEST_PS_0, TR_WORKER_PATH("RunGraph"), &request, TEST_TIMEOUT);
  assert_int_equal(pulled(start_pull(0, TEST_TIMEOUT)), 7);
  clean_up_step(0);
  assert_fails(finish(unfed, NULL, NULL), TR_ABORTED, "cleaned up");

  Tensorflow__NamedTensorProto feed = TENSORFLOW__NAMED_TENSOR_PROTO__INIT;
  feed.name = key("x", HERE);
  feed.tensor = tr_message_new(&tensorflow__tensor_proto__descriptor, &scene.arena);
  feed.tensor->dtype = (Tensorflow__DataType)TR_INT32;
  feed.tensor->tensor_content = (ProtobufCBinaryData){sizeof(int32_t), (uint8_t *)&(int32_t){21}};
  request.send = (Tensorflow__NamedTensorProto *[]){&feed};
  request.recv_key = (char *[]){key("y", HERE), key("z", HERE)};
  request.n_send = request.n_recv_key = 1;
  Tensorflow__RunGraphResponse *response;
  assert_ok(finish(start(TEST_PS_0, TR_WORKER_PATH("RunGraph"), &request, TEST_TIMEOUT),
                   &tensorflow__run_graph_response__descriptor, &response));
  assert_int_equal(scalar_of(response->recv[0]->tensor), 42);
  request.n_recv_key = 2;
  assert_fails(run(request, 1), TR_INVALID_ARGUMENT, "has sent nothing");
}

// The first pull is a call, which shows what the sender is. Later ones use the link.
static void a_receiver_gets_the_senders_tensors_errors_and_death(TR_UNUSED void **state) {
  begin(NULL);
  Tensorflow__RunGraphRequest sender = register_sender();
  Tensorflow__RunGraphRequest failing = register_graph(TEST_PS_0, "unfed = Placeholder() dtype=int32\n");
  Tensorflow__RunGraphRequest receiver =
      register_graph(TEST_PS_1, test_format("in = _Recv() tensor_type=int32 %s\n", edge("out", THERE)));
  for (receiver.step_id = 1; receiver.step_id <= 6; receiver.step_id++) {
    call_t *call = start(TEST_PS_1, TR_WORKER_PATH("RunGraph"), &receiver, TEST_TIMEOUT);
    bool fails = receiver.step_id % 3 == 0;
    assert_int_equal(code_of(run(fails ? failing : sender, receiver.step_id)),
                     fails ? TR_INVALID_ARGUMENT : TR_CODE_OK);
    assert_int_equal(code_of(finish(call, NULL, NULL)), fails ? TR_INVALID_ARGUMENT : TR_CODE_OK);
  }
  call_t *given_up = start(TEST_PS_1, TR_WORKER_PATH("RunGraph"), &receiver, 100 * TR_MILLISECOND);
  assert_int_equal(code_of(finish(given_up, NULL, NULL)), TR_DEADLINE_EXCEEDED);
  receiver.step_id++;
  call_t *call = start(TEST_PS_1, TR_WORKER_PATH("RunGraph"), &receiver, TEST_TIMEOUT);
  test_process_signal(scene.cluster.tasks[TEST_PS_0], SIGKILL);
  assert_fails(finish(call, NULL, NULL), TR_UNAVAILABLE, "GRPC error information from remote target " PS_0);
}

static void a_session_ends_when_its_master_restarts(TR_UNUSED void **state) {
  begin(NULL);
  Tensorflow__RunGraphRequest sender = register_sender();
  open_session(TEST_PS_0, "sibling", 1);
  assert_ok(run(sender, 1));
  open_session(TEST_PS_0, "successor", 2);
  assert_fails(run(sender, 2), TR_ABORTED, "has no session 'session'");
  assert_nothing_to_pull(1);
}

// Using a session is a sign of life too, so this watches it through a pull from a step that it keeps.
static void a_session_expires_when_its_master_does_not_answer(TR_UNUSED void **state) {
  begin(FLAGS("--orphan-timeout=2s"));
  open_session(TEST_PS_0, "session", 1);
  Tensorflow__RunGraphRequest sender = register_sender();
  assert_ok(run(sender, 1));
  assert_int_equal(pulled(start_pull(1, TEST_TIMEOUT)), 7);
  assert_fails(finish(start_pull(1, TEST_TIMEOUT), NULL, NULL), TR_ABORTED, "session has been closed");
  assert_fails(run(sender, 2), TR_ABORTED, "has no session");
}

static void only_pulls_for_a_step_that_does_not_start_expire(TR_UNUSED void **state) {
  begin(FLAGS("--orphan-timeout=1s"));
  scene.is_sessionless = true;  // A session would expire too, since its master does not answer.
  Tensorflow__RunGraphRequest sender = register_sender();
  Tensorflow__RunGraphRequest receiver =
      register_graph(TEST_PS_1, test_format("in = _Recv() tensor_type=int32 %s\n", edge("out", THERE)));
  call_t *early = start_pull(1, TEST_TIMEOUT);
  assert_nothing_to_pull(2);
  assert_ok(run(sender, 1));
  assert_int_equal(pulled(early), 7);
  call_t *started = start_pull(1, TEST_TIMEOUT);

  // The receiver pulls with a call, and the second time over the link.
  for (int64_t step_id = 3; step_id <= 4; step_id++) {
    receiver.step_id = step_id;
    assert_fails(finish(start(TEST_PS_1, TR_WORKER_PATH("RunGraph"), &receiver, TEST_TIMEOUT), NULL, NULL), TR_ABORTED,
                 test_format("step %d has not started on " PS_0, (int)step_id));
  }
  assert_ok(run(sender, 1));
  assert_int_equal(pulled(started), 7);
}

static void a_pull_waits_for_as_long_as_an_eager_client_may_start_its_step(TR_UNUSED void **state) {
  begin(FLAGS("--orphan-timeout=100ms"));
  const char *text =
      test_format("context_id: 7 server_def {job_name: 'ps' cluster {job {name: 'ps' tasks {value: '%s'}}}}",
                  scene.cluster.addresses[TEST_PS_0]);
  void *create;
  assert_ok(tr_message_parse_text(&tensorflow__eager__create_context_request__descriptor, tr_str(text), &scene.arena,
                                  &create));
  assert_ok(call_ps_0(TR_EAGER_PATH("CreateContext"), create));
  assert_int_equal(code_of(finish(start_pull(1, 500 * TR_MILLISECOND), NULL, NULL)), TR_DEADLINE_EXCEEDED);
  Tensorflow__Eager__CloseContextRequest close_context = TENSORFLOW__EAGER__CLOSE_CONTEXT_REQUEST__INIT;
  close_context.context_id = 7;
  assert_ok(call_ps_0(TR_EAGER_PATH("CloseContext"), &close_context));
  assert_fails(finish(start_pull(1, TEST_TIMEOUT), NULL, NULL), TR_ABORTED, "has not started");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_teardown(a_tensor_is_pulled_once_before_or_after_its_run_until_the_clean_up, end),
      cmocka_unit_test_teardown(a_pull_is_refused_for_an_old_incarnation_a_repeat_or_a_bad_key, end),
      cmocka_unit_test_teardown(a_failed_step_gives_its_error_to_earlier_and_later_pulls, end),
      cmocka_unit_test_teardown(errors_are_held_back_for_a_stock_master_even_when_the_task_stops, end),
      cmocka_unit_test_teardown(feeds_and_fetches_go_by_key_and_a_clean_up_ends_a_run_that_waits, end),
      cmocka_unit_test_teardown(a_receiver_gets_the_senders_tensors_errors_and_death, end),
      cmocka_unit_test_teardown(only_pulls_for_a_step_that_does_not_start_expire, end),
      cmocka_unit_test_teardown(a_pull_waits_for_as_long_as_an_eager_client_may_start_its_step, end),
      cmocka_unit_test_teardown(a_session_ends_when_its_master_restarts, end),
      cmocka_unit_test_teardown(a_session_expires_when_its_master_does_not_answer, end),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// The errors of RecvTensor and RunGraph, which are held back for a stock master. The calls go over a loopback port.
#include <sched.h>
#include <stdio.h>

#include "proto/worker.pb-c.h"
#include "proto/worker_service.h"
#include "tests/support/fake_clock.h"
#include "tests/support/gate.h"
#include "tests/worker/fixture.h"
#include "worker/tf_compat/worker_service.h"

typedef struct {
  tr_unary_t unary;
  test_gate_t ended;
  atomic_bool has_ended;
  tr_status_t status;
  bool has_error_in_body;
  int code_in_body;
} call_t;

static void record(tr_unary_t *unary, tr_status_t status, tr_reader_t response) {
  call_t *call = (call_t *)unary;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__RunGraphResponse *message;
  if (!status && call->has_error_in_body) {
    status = tr_message_read(&tensorflow__run_graph_response__descriptor, response, &arena, &message);
    if (!status) call->code_in_body = (int)message->status_code;
  }
  call->status = status;
  call->has_ended = true;
  test_gate_open(&call->ended);
}

// Makes a call that fails at once within the worker, and checks that its answer leaves after exactly `delay`.
static void call_and_check_delay(call_t *call, const char *method, const void *request, int64_t delay) {
  fixture_t f;
  tr_worker_service_t *service;
  tr_async_client_t *client;
  char address[32];
  fixture_init(&f);
  assert_ok(tr_worker_service_create(f.worker, f.network.listener, &service));
  tr_listener_start(f.network.listener);
  snprintf(address, sizeof address, "127.0.0.1:%d", tr_listener_port(f.network.listener));
  assert_ok(tr_async_client_create(f.network.loop, NULL, 0, &client));

  int64_t next_timer = tr_timers_catch_up(f.env.timers);
  call->unary = (tr_unary_t){.address = address, .method = method, .done = record};
  tr_unary_start_message(client, &call->unary, request);
  while (!call->has_ended && tr_timers_catch_up(f.env.timers) == next_timer) sched_yield();
  assert_int_equal(tr_timers_catch_up(f.env.timers) - tr_now(), delay);
  test_clock_advance(f.env.timers, delay - 1);
  // An answer that had left would arrive before that of a later call on the same connection.
  call_t later = {.unary = {.address = address, .method = TR_WORKER_PATH("GetStatus"), .done = record}};
  tr_unary_start_message(client, &later.unary, NULL);
  test_gate_wait(&later.ended);
  assert_ok(later.status);
  assert_false(call->has_ended);
  test_clock_advance(f.env.timers, 1);
  test_gate_wait(&call->ended);
  if (call->has_error_in_body) {
    assert_ok(call->status);
  } else {
    assert_fails(call->status, TR_ABORTED, OWN_TASK);
  }

  tr_async_client_close(client);
  fixture_stop(&f);
  tr_async_client_destroy(client);
  tr_worker_service_destroy(service);
  fixture_destroy(&f);
}

static void a_failed_pull_is_answered_after_20_ms(TR_UNUSED void **state) {
  Tensorflow__RecvTensorRequest request = TENSORFLOW__RECV_TENSOR_REQUEST__INIT;
  request.rendezvous_key = "a;0;b;t;0:0";  // No task has the incarnation zero.
  call_and_check_delay(&(call_t){0}, TR_WORKER_PATH("RecvTensor"), &request, 20 * TR_MILLISECOND);
}

static void a_failed_run_is_answered_after_70_ms(TR_UNUSED void **state) {
  Tensorflow__RunGraphRequest request = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
  request.graph_handle = "unknown";
  call_and_check_delay(&(call_t){0}, TR_WORKER_PATH("RunGraph"), &request, 70 * TR_MILLISECOND);
}

static void an_error_in_the_response_body_is_held_back_too(TR_UNUSED void **state) {
  Tensorflow__RunGraphRequest request = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
  request.graph_handle = "unknown";
  request.store_errors_in_response_body = true;
  call_t call = {.has_error_in_body = true};
  call_and_check_delay(&call, TR_WORKER_PATH("RunGraph"), &request, 70 * TR_MILLISECOND);
  assert_int_equal(call.code_in_body, TR_ABORTED);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_failed_pull_is_answered_after_20_ms),
      cmocka_unit_test(a_failed_run_is_answered_after_70_ms),
      cmocka_unit_test(an_error_in_the_response_body_is_held_back_too),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

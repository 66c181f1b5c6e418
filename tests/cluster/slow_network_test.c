// One message takes longer than the timeouts, on connections that carry data all the while.
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <semaphore.h>

#include "rpc/grpc/async_client.h"
#include "rpc/grpc/listener.h"
#include "tests/cluster/faults.h"

#define TIMEOUT TR_SECOND
#define METHOD "/test.Service/Swap"
enum { BYTES_PER_SECOND = 500000, MESSAGE_SIZE = 700000 };

// Worker 0 dials the ps, so the tensor arrives first at the side that accepts and then at the side that dials.
static void a_link_lives_while_bytes_arrive(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_relay_throttle(start_task_behind_relay(&cluster, TEST_PS_0, FLAGS("--heartbeat-timeout=1s")), BYTES_PER_SECOND);
  test_cluster_start_task(&cluster, TEST_WORKER_0, FLAGS("--heartbeat-timeout=1s"));
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0],
                                 "dims = Const() value=int32:[175000] @/job:worker/task:0\n"
                                 "unit = Const() value=1 @/job:worker/task:0\n"
                                 "ones = Fill(dims, unit) @/job:worker/task:0\n"
                                 "axis = Const() value=0 @/job:worker/task:0\n"
                                 "there = Neg(ones) @/job:ps/task:0\n"
                                 "back = Sum(there, axis) @/job:worker/task:0\n");
  assert_int_equal(run_step(client, "back"), -175000);
}

static tr_rope_t message_of(size_t size) {
  tr_rope_t rope = {0};
  memset(tr_buf_extend(&rope.own, size), 0, size);
  return rope;
}

// A long request gets an empty response, and an empty one a long one.
static void swap(tr_request_t *request) {
  tr_rope_t response = message_of(MESSAGE_SIZE - request->body.remaining);
  tr_request_respond(request, TR_OK, &response);
}

static struct {
  tr_event_loop_t *loop;
  tr_listener_t *listener;
  test_relay_t *relay;
  const char *address;
} server;

static int start_server(TR_UNUSED void **state) {
  tr_listener_options_t options = {.address = test_free_address(), .silence_timeout = TIMEOUT};
  assert_ok(tr_event_loop_create(NULL, &server.loop));
  assert_ok(tr_listener_create_with_options(server.loop, options, &server.listener));
  assert_ok(tr_listener_add_method(server.listener, METHOD, swap, NULL, NULL));
  tr_listener_start(server.listener);
  server.address = test_free_address();
  server.relay = test_relay_start(server.address, options.address);
  test_relay_throttle(server.relay, BYTES_PER_SECOND);
  return 0;
}

static int stop_server(void **state) {
  test_relay_stop(server.relay);
  tr_listener_stop(server.listener);
  tr_event_loop_drain(server.loop);
  tr_listener_destroy(server.listener);
  tr_event_loop_destroy(server.loop);
  return test_clean_up_processes(state);
}

static tr_status_t note_size(void *size, tr_reader_t response) {
  *(size_t *)size = response.remaining;
  return TR_OK;
}

static tr_status_t call_and_block(const char *address, size_t size, size_t *out_size) {
  tr_channel_t *channel;
  assert_ok(tr_channel_dial(&(tr_dialer_t){0}, address, TIMEOUT, &channel));
  tr_rope_t request = message_of(size);
  tr_status_t status = tr_channel_call_encoded(channel, METHOD, &request, tr_now() + TEST_TIMEOUT, note_size, out_size);
  tr_channel_destroy(channel);
  return status;
}

typedef struct {
  tr_unary_t unary;
  sem_t ended;
  tr_status_t status;
  size_t size;
} unary_call_t;

static void end_call(tr_unary_t *unary, tr_status_t status, tr_reader_t response) {
  unary_call_t *call = (unary_call_t *)unary;
  call->status = status;
  call->size = response.remaining;
  sem_post(&call->ended);
}

static tr_status_t call_as_a_task(const char *address, size_t size, size_t *out_size) {
  tr_event_loop_t *loop;
  tr_timers_t *timers;
  tr_async_client_t *caller;
  assert_ok(tr_event_loop_create(NULL, &loop));
  assert_ok(tr_timers_create(&timers));
  assert_ok(tr_async_client_create(loop, timers, TIMEOUT, &caller));
  unary_call_t call = {.unary = {address, .method = METHOD, .deadline = tr_now() + TEST_TIMEOUT, .done = end_call}};
  sem_init(&call.ended, false, 0);
  tr_rope_t request = message_of(size);
  tr_unary_start(caller, &call.unary, &request);
  sem_wait(&call.ended);
  tr_async_client_close(caller);
  tr_event_loop_destroy(loop);
  tr_timers_destroy(timers);
  tr_async_client_destroy(caller);
  *out_size = call.size;
  return call.status;
}

static void check_calls(__typeof__(call_and_block) *call) {
  size_t size;
  assert_ok(call(server.address, 0, &size));
  assert_int_equal(size, MESSAGE_SIZE);
  assert_ok(call(server.address, MESSAGE_SIZE, &size));
  assert_int_equal(size, 0);
  test_relay_stall(server.relay, true);
  assert_fails(call(server.address, 0, &size), TR_UNAVAILABLE, "it has been silent for 1 s");
}

static void a_blocking_call_lives_only_while_bytes_flow(TR_UNUSED void **state) { check_calls(call_and_block); }

static void a_call_of_a_task_lives_only_while_bytes_flow(TR_UNUSED void **state) { check_calls(call_as_a_task); }

// A server that, like TensorFlow's, has gRPC's limit on pings and refuses unknown methods. It takes its time to answer.
typedef struct {
  grpc_completion_queue *queue;
  grpc_server *server;
} stock_t;

static void refuse(grpc_call *call, grpc_status_code code) {
  grpc_call_cancel_with_status(call, code, "at last", NULL);
  grpc_call_unref(call);
}

static void *serve_like_stock(void *context) {
  enum { PINGS_BEFORE_THE_ANSWER = 20 };
  const stock_t *stock = context;
  grpc_call *held = NULL;
  for (int pings = 0;;) {
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array headers = {0};
    grpc_call_details_init(&details);
    grpc_server_request_call(stock->server, &call, &details, &headers, stock->queue, stock->queue, &call);
    grpc_event event = grpc_completion_queue_pluck(stock->queue, &call, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    if (event.success && grpc_slice_str_cmp(details.method, METHOD) == 0) {
      held = call;
    } else if (event.success) {
      refuse(call, GRPC_STATUS_UNIMPLEMENTED);
    }
    grpc_call_details_destroy(&details);
    grpc_metadata_array_destroy(&headers);
    if (held && (!event.success || pings++ == PINGS_BEFORE_THE_ANSWER)) {
      refuse(held, GRPC_STATUS_OUT_OF_RANGE);
      held = NULL;
    }
    if (!event.success) return NULL;
  }
}

static void a_stock_server_may_take_long_to_answer(TR_UNUSED void **state) {
  const char *address = test_free_address();
  grpc_init();
  grpc_arg strikes = {GRPC_ARG_INTEGER, GRPC_ARG_HTTP2_MAX_PING_STRIKES, .value.integer = 1};
  stock_t stock = {grpc_completion_queue_create_for_pluck(NULL),
                   grpc_server_create(&(grpc_channel_args){1, &strikes}, NULL)};
  grpc_server_register_completion_queue(stock.server, stock.queue, NULL);
  grpc_server_credentials *plaintext = grpc_insecure_server_credentials_create();
  assert_true(grpc_server_add_http2_port(stock.server, address, plaintext));
  grpc_server_credentials_release(plaintext);
  grpc_server_start(stock.server);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, serve_like_stock, &stock), 0);

  tr_status_t status = call_and_block(address, 0, &(size_t){0});

  grpc_server_shutdown_and_notify(stock.server, stock.queue, &stock);
  pthread_join(thread, NULL);
  grpc_completion_queue_pluck(stock.queue, &stock, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  grpc_server_destroy(stock.server);
  grpc_completion_queue_destroy(stock.queue);
  grpc_shutdown();
  assert_fails(status, TR_OUT_OF_RANGE, "at last");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      process_test(a_stock_server_may_take_long_to_answer),
      fault_test(a_link_lives_while_bytes_arrive),
      cmocka_unit_test_setup_teardown(a_blocking_call_lives_only_while_bytes_flow, start_server, stop_server),
      cmocka_unit_test_setup_teardown(a_call_of_a_task_lives_only_while_bytes_flow, start_server, stop_server),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

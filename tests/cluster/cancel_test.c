// Deadlines, cancellations, failing ops and Reset.
#include <string.h>

#include "tests/cluster/faults.h"
#include "tests/support/graphs.h"
#include "tests/support/mock_master.h"

#define SHORT (400 * TR_MILLISECOND)

// Consumes `status`. On a loaded machine the master's answer may lose the race with the client's own timer, so
// callers try again.
static bool times_out_saying(tr_status_t status, const char *text) {
  bool says_so = strstr(tr_status_message(status), text) != NULL;
  assert_int_equal(code_of(status), TR_DEADLINE_EXCEEDED);
  return says_so;
}

static void a_deadline_names_the_awaited_nodes_and_their_tasks(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS("--heartbeat-timeout=1h"));
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0], "");
  run_step(client, "^fill0");
  EVENTUALLY(times_out_saying(try_step(client, "wait", SHORT),
                              "'take0' (QueueDequeueManyV2) on " PS_0 "; 'take1' (QueueDequeueManyV2) on " PS_1));
  await_step_stopped(cluster.addresses[TEST_PS_0], 0);
  freeze(cluster.tasks[TEST_PS_1]);
  EVENTUALLY(times_out_saying(try_step(client, "wait", SHORT), "an answer from " PS_1));
  await_step_stopped(cluster.addresses[TEST_PS_0], 0);
}

static void a_deadline_names_the_task_that_holds_up_any_call(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  for (int task = TEST_PS_1; task < TEST_TASK_COUNT; task++)
    test_cluster_start_task(&cluster, task, FLAGS("--connect-timeout=1h"));
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0], "");
  const char *absent = test_format("waiting for an answer from " PS_0 " at %s", cluster.addresses[TEST_PS_0]);
  Tensorflow__CallableOptions options = TENSORFLOW__CALLABLE_OPTIONS__INIT;
  options.fetch = (char *[]){"sum"};
  options.n_fetch = 1;
  Tensorflow__MakeCallableRequest make = TENSORFLOW__MAKE_CALLABLE_REQUEST__INIT;
  make.session_handle = client->handle;
  make.options = &options;
  Tensorflow__ListDevicesRequest list = TENSORFLOW__LIST_DEVICES_REQUEST__INIT;
  Tensorflow__ResetRequest reset = TENSORFLOW__RESET_REQUEST__INIT;
  EVENTUALLY(times_out_saying(try_step(client, "init", SHORT), absent));
  EVENTUALLY(times_out_saying(call_master(client, "MakeCallable", &make, SHORT), absent));
  EVENTUALLY(times_out_saying(call_master(client, "ListDevices", &list, SHORT), absent));

  // The step that timed out never starts, and the callable is not kept.
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  assert_ok(call_master(client, "ListDevices", &list, TEST_TIMEOUT));
  assert_fails(try_step(client, "bump"), TR_FAILED_PRECONDITION, "uninitialized");
  Tensorflow__RunCallableRequest run = TENSORFLOW__RUN_CALLABLE_REQUEST__INIT;
  run.session_handle = client->handle;
  EVENTUALLY(code_of(call_master(client, "RunCallable", &run, TEST_TIMEOUT)) == TR_INVALID_ARGUMENT);

  freeze(cluster.tasks[TEST_PS_0]);
  EVENTUALLY(times_out_saying(call_master(client, "Reset", &reset, SHORT), absent));
}

static void *list_devices(void *client) {
  Tensorflow__ListDevicesRequest request = TENSORFLOW__LIST_DEVICES_REQUEST__INIT;
  return call_master(client, "ListDevices", &request, TEST_TIMEOUT);
}

static void a_call_whose_client_has_gone_leaves_the_master_sound(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_process_t *master;
  const char *address = start_master(&cluster, FLAGS("--connect-timeout=1h", "--stop-timeout=1h"), &master);
  const char *front = test_free_address();
  test_relay_t *relay = test_relay_start(front, address);
  client_t *client = open_client(front, "");
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, list_devices, client), 0);
  tr_code_t code = code_of(try_step(client, "one", SHORT));  // Meanwhile the other call arrives.
  test_relay_stop(relay);
  void *status;
  pthread_join(thread, &status);
  assert_int_equal(code_of(status), TR_UNAVAILABLE);
  assert_int_equal(code, TR_DEADLINE_EXCEEDED);
  for (int task = 0; task < TEST_TASK_COUNT; task++) test_cluster_start_task(&cluster, task, NULL);
  assert_ok(list_devices(connect_client(address)));
  test_process_signal(master, SIGTERM);
  assert_int_equal(test_process_wait(master).status, 0);
}

static void a_cancelled_dequeue_takes_nothing_and_keeps_the_order(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  const char *master = cluster.addresses[TEST_WORKER_0];
  client_t *client = open_client(master,
                                 "take_five = QueueDequeueManyV2(queue0, five) component_types=[int32]\n"
                                 "five = Const() value=5\n");
  client_t *other = open_client(master, "");
  assert_int_equal(code_of(try_step(client, "pop0", SHORT)), TR_DEADLINE_EXCEEDED);
  run_step(other, "^fill0");
  assert_int_equal(run_step(other, "size0"), 2);
  start_step(client, "take_five");
  run_step(other, "^fill0");  // It needs the room that the dequeue makes.
  assert_ok(close_session(client));
  assert_fails(finish_step(client), TR_CANCELLED, "closed");
  assert_int_equal(run_step(other, "size0"), 4);  // Twice the capacity.
  for (int i = 0; i < 4; i++) assert_int_equal(run_step(other, "pop0"), 1 + i % 2);
}

#define OF_INT32 " output_types=[int32] output_shapes=[()]"

// Its function waits for three elements of the queue, as `take0` does, and gives the least.
static const char waiting_dataset[] =
    "def least_of_three(x:int32,queue:resource)\n"
    "three = Const() value=3\n"
    "zero = Const() value=0\n"
    "all = QueueDequeueManyV2(queue, three:output:0) component_types=[int32]\n"
    "least = Min(all:components:0, zero:output:0)\n"
    "return least:output:0=int32\n"
    "source = TensorDataset(one) Toutput_types=[int32] output_shapes=[()] @/job:ps/task:0\n"
    "mapped = MapDataset(source, queue0) f=&least_of_three Targuments=[resource]" OF_INT32
    "\n"
    "iterator = IteratorV2() container='' shared_name=''" OF_INT32
    " @/job:ps/task:0\n"
    "begin = MakeIterator(mapped, iterator)\n"
    "next = IteratorGetNext(iterator)" OF_INT32 "\n";

static void a_datasets_function_outlasts_its_step_and_serves_the_next(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  const char *master = cluster.addresses[TEST_PS_0];
  client_t *client = open_client(master, waiting_dataset);
  run_step(client, "^begin");
  run_step(client, "^fill0");
  for (int round = 0; round < 2; round++)
    assert_int_equal(code_of(try_step(client, "next", SHORT)), TR_DEADLINE_EXCEEDED);
  start_step(client, "next");
  run_step(client, "^first0");
  assert_ok(finish_step(client));
  assert_int_equal(run_step(client, "size0"), 0);
}

// A real master sends these packets in this order only by a race.
static void a_step_whose_cancel_came_first_never_starts(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  client_t *observer = open_client(cluster.addresses[TEST_PS_0], "");
  run_step(observer, "init");
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__RegisterPartition partition = TRYST__V1__REGISTER_PARTITION__INIT;
  partition.cluster = (char *)cluster.spec;
  partition.config = tr_message_new(&tensorflow__config_proto__descriptor, &arena);
  partition.graph = test_graph_def(&arena,
                                   "count = VariableV2() dtype=int32 shape=()\n"
                                   "one = Const() value=1\n"
                                   "bump = AssignAdd(count, one)\n");
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_REGISTER_PARTITION;
  request.register_partition = &partition;

  test_mock_master_t *master = test_mock_master_create(cluster.addresses[TEST_PS_0]);
  assert_ok(test_mock_master_ask(master, &request));
  test_mock_master_send(master, &(tr_packet_t){TR_PACKET_ABORT, .id = 1});
  assert_fails(test_mock_master_exchange(master, &(tr_packet_t){TR_PACKET_START, .id = 1}), TR_ABORTED,
               "already ended");
  assert_int_equal(run_step(observer, "count"), 1);
  assert_ok(test_mock_master_exchange(master, &(tr_packet_t){TR_PACKET_START, .id = 2}));
  assert_int_equal(run_step(observer, "count"), 2);
  test_mock_master_destroy(master);
}

static void the_client_gets_the_error_of_the_op_that_failed(TR_UNUSED void **state) {
  enum { ROUNDS = 300 };
  test_cluster_t cluster = test_cluster_start(NULL);
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0],
                                 "broken = FloorDiv(one, size1) @/job:ps/task:1\n"
                                 "victim = AddV2(broken, wait) @/job:worker/task:0\n");
  for (int round = 0; round < ROUNDS; round++) assert_fails(try_step(client, "victim"), TR_INVALID_ARGUMENT, "broken");
}

static tr_status_t reset(const client_t *client, char *container, char *filter) {
  Tensorflow__ResetRequest request = TENSORFLOW__RESET_REQUEST__INIT;
  request.container = &container;
  request.n_container = container != NULL;
  request.device_filters = &filter;
  request.n_device_filters = filter != NULL;
  return call_master(client, "Reset", &request, TEST_TIMEOUT);
}

static void reset_ends_sessions_and_clears_only_what_it_names(TR_UNUSED void **state) {
  static const char kept[] =
      "kept = VariableV2() dtype=int32 shape=() container='box' @/job:ps/task:0\n"
      "keep = Assign(kept, two) @/job:ps/task:0\n"
      "read = AddV2(kept, kept) @/job:ps/task:0\n";
  test_cluster_t cluster = test_cluster_start(NULL);
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0], kept);
  run_step(client, "init");
  run_step(client, "keep");
  start_waiting_step(client, "wait");
  assert_ok(reset(client, NULL, "/job:ps/task:1"));
  assert_fails(finish_step(client), TR_CANCELLED, "reset");
  assert_fails(try_step(client, "one"), TR_ABORTED, "reset");
  assert_ok(try_open(client, kept));
  assert_int_equal(run_step(client, "size1"), 0);
  assert_int_equal(run_step(client, "bump"), 2);

  assert_ok(reset(client, NULL, NULL));
  assert_ok(try_open(client, kept));
  assert_fails(try_step(client, "bump"), TR_FAILED_PRECONDITION, "uninitialized");
  assert_int_equal(run_step(client, "read"), 4);

  assert_ok(reset(client, "box", NULL));
  assert_ok(try_open(client, kept));
  assert_fails(try_step(client, "read"), TR_FAILED_PRECONDITION, "uninitialized");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      fault_test(a_deadline_names_the_awaited_nodes_and_their_tasks),
      fault_test(a_deadline_names_the_task_that_holds_up_any_call),
      fault_test(a_call_whose_client_has_gone_leaves_the_master_sound),
      fault_test(a_cancelled_dequeue_takes_nothing_and_keeps_the_order),
      fault_test(a_datasets_function_outlasts_its_step_and_serves_the_next),
      fault_test(a_step_whose_cancel_came_first_never_starts),
      fault_test(the_client_gets_the_error_of_the_op_that_failed),
      fault_test(reset_ends_sessions_and_clears_only_what_it_names),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

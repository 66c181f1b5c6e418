#include "tests/cluster/faults.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/buf.h"
#include "tensor/proto.h"
#include "tests/support/graphs.h"

enum { MAX_CLIENTS = 16, MAX_FLAGS = 16 };

// Each ps has a queue of two elements, of which `take` wants three. So the queue's size shows whether a step is
// waiting there. `wait` needs both, and sends them to worker 1. `hoard` keeps 40 MB in ps 0 for as long as the session.
static const char shared_graph[] =
    "queue0 = FIFOQueueV2() component_types=[int32] shapes=[()] capacity=2 shared_name='queue' @/job:ps/task:0\n"
    "first0 = QueueEnqueueV2(queue0, one) Tcomponents=[int32] @/job:ps/task:0\n"
    "fill0 = QueueEnqueueV2(queue0, two, ^first0) Tcomponents=[int32] @/job:ps/task:0\n"
    "size0 = QueueSizeV2(queue0) @/job:ps/task:0\n"
    "pop0 = QueueDequeueV2(queue0) component_types=[int32] @/job:ps/task:0\n"
    "three0 = Const() value=3 @/job:ps/task:0\n"
    "take0 = QueueDequeueManyV2(queue0, three0) component_types=[int32] @/job:ps/task:0\n"
    "queue1 = FIFOQueueV2() component_types=[int32] shapes=[()] capacity=2 shared_name='queue' @/job:ps/task:1\n"
    "first1 = QueueEnqueueV2(queue1, one) Tcomponents=[int32] @/job:ps/task:1\n"
    "fill1 = QueueEnqueueV2(queue1, two, ^first1) Tcomponents=[int32] @/job:ps/task:1\n"
    "size1 = QueueSizeV2(queue1) @/job:ps/task:1\n"
    "pop1 = QueueDequeueV2(queue1) component_types=[int32] @/job:ps/task:1\n"
    "three1 = Const() value=3 @/job:ps/task:1\n"
    "take1 = QueueDequeueManyV2(queue1, three1) component_types=[int32] @/job:ps/task:1\n"
    "one = Const() value=1 @/job:ps/task:0\n"
    "two = Const() value=2 @/job:ps/task:0\n"
    "wait = AddV2(take0, take1) @/job:worker/task:1\n"
    "count = VariableV2() dtype=int32 shape=() @/job:ps/task:0\n"
    "init = Assign(count, one) @/job:ps/task:0\n"
    "bump = AssignAdd(count, one) @/job:ps/task:0\n"
    "sum = AddV2(size0, size1) @/job:worker/task:1\n"
    "many = Const() value=10000000 @/job:ps/task:0\n"
    "length = Pack(many) N=1 @/job:ps/task:0\n"
    "ballast = Fill(length, size0) @/job:ps/task:0\n"
    "own_queue = FIFOQueueV2() component_types=[int32] @/job:ps/task:0\n"
    "hoard = QueueEnqueueV2(own_queue, ballast) Tcomponents=[int32] @/job:ps/task:0\n";

static client_t clients[MAX_CLIENTS];
static int client_count;
static test_relay_t *relays[TEST_TASK_COUNT];

int clean_up_faults(void **state) {
  int bug_count = test_clean_up_processes(state);
  for (int task = 0; task < TEST_TASK_COUNT; task++) {
    if (relays[task]) test_relay_stop(relays[task]);
    relays[task] = NULL;
  }
  while (client_count) {
    client_t *client = &clients[--client_count];
    if (client->background_node) tr_status_free(finish_step(client));
    tr_channel_destroy(client->channel);
  }
  return bug_count;
}

tr_code_t code_of(tr_status_t status) {
  tr_code_t code = tr_status_code(status);
  tr_status_free(status);
  return code;
}

const char *start_master(const test_cluster_t *cluster, const char *const *flags, test_process_t **out_process) {
  const char *address = test_free_address();
  const char *words[MAX_FLAGS] = {"master", "--cluster", cluster->spec, "--listen", address};
  for (int count = 5; flags && *flags; flags++) words[count++] = *flags;
  test_process_t *process = test_spawn_with(words);
  test_process_read_line(process);
  if (out_process) *out_process = process;
  return address;
}

test_relay_t *start_task_behind_relay(test_cluster_t *cluster, int task, const char *const *flags) {
  const char *words[MAX_FLAGS] = {"--listen", test_free_address()};
  for (int count = 2; flags && *flags; flags++) words[count++] = *flags;
  test_cluster_start_task(cluster, task, words);
  return relays[task] = test_relay_start(cluster->addresses[task], words[1]);
}

void freeze(const test_process_t *process) {
  test_process_signal(process, SIGSTOP);
  assert_int_equal(waitpid(test_process_id(process), NULL, WUNTRACED), test_process_id(process));
}

client_t *connect_client(const char *address) {
  assert_true(client_count < MAX_CLIENTS);
  client_t *client = &clients[client_count++];
  *client = (client_t){0};
  assert_ok(tr_channel_create(address, &client->channel));
  return client;
}

static tr_status_t call(const client_t *client, const char *method, const void *request, int64_t timeout,
                        const ProtobufCMessageDescriptor *type, tr_arena_t *arena, void *out_response) {
  char path[64];
  snprintf(path, sizeof path, "/tensorflow.MasterService/%s", method);
  return tr_channel_call(client->channel, path, request, tr_now() + timeout, type, arena, out_response);
}

tr_status_t call_master(const client_t *client, const char *method, const void *request, int64_t timeout) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ResetResponse *without_fields;
  return call(client, method, request, timeout, &tensorflow__reset_response__descriptor, &arena, &without_fields);
}

tr_status_t try_open_graph(client_t *client, Tensorflow__GraphDef *graph) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__CreateSessionRequest request = TENSORFLOW__CREATE_SESSION_REQUEST__INIT;
  request.graph_def = graph;
  Tensorflow__CreateSessionResponse *response;
  TR_TRY(call(client, "CreateSession", &request, TEST_TIMEOUT, &tensorflow__create_session_response__descriptor, &arena,
              &response));
  snprintf(client->handle, sizeof client->handle, "%s", response->session_handle);
  return TR_OK;
}

tr_status_t try_open(client_t *client, const char *more_nodes) {
  TR_AUTO_ARENA arena = {0};
  return try_open_graph(client, test_graph_def(&arena, tr_arena_printf(&arena, "%s%s", shared_graph, more_nodes)));
}

client_t *open_client(const char *address, const char *more_nodes) {
  client_t *client = connect_client(address);
  assert_ok(try_open(client, more_nodes));
  return client;
}

tr_status_t close_session(const client_t *client) {
  Tensorflow__CloseSessionRequest request = TENSORFLOW__CLOSE_SESSION_REQUEST__INIT;
  request.session_handle = (char *)client->handle;
  return call_master(client, "CloseSession", &request, TEST_TIMEOUT);
}

tr_status_t try_step_with(const client_t *client, step_t step) {
  TR_AUTO_ARENA arena = {0};
  bool is_target = step.node[0] == '^';
  char *name = (char *)step.node + is_target;
  Tensorflow__RunStepRequest request = TENSORFLOW__RUN_STEP_REQUEST__INIT;
  request.session_handle = (char *)client->handle;
  request.request_id = step.request_id;
  request.fetch = request.target = &name;
  *(is_target ? &request.n_target : &request.n_fetch) = 1;
  Tensorflow__RunStepResponse *response;
  TR_TRY(call(client, "RunStep", &request, step.timeout ? step.timeout : TEST_TIMEOUT,
              &tensorflow__run_step_response__descriptor, &arena, &response));
  if (!step.out_value || !response->n_tensor) return TR_OK;
  TR_AUTO_TENSOR value = {0};
  TR_TRY(tr_tensor_from_proto(NULL, response->tensor[0]->tensor, &value));
  *step.out_value = (int32_t)tr_tensor_int(&value, 0);
  return TR_OK;
}

int32_t run_step(const client_t *client, const char *node) {
  int32_t value = -1;
  assert_ok(try_step(client, node, .out_value = &value));
  return value;
}

// It outlasts every other wait, so that its deadline cannot be what ends the step.
static void *run_in_background(void *context) {
  const client_t *client = context;
  return try_step(client, client->background_node, 2 * TEST_TIMEOUT);
}

void start_step(client_t *client, const char *node) {
  client->background_node = node;
  assert_int_equal(pthread_create(&client->thread, NULL, run_in_background, client), 0);
}

tr_status_t finish_step(client_t *client) {
  void *status;
  pthread_join(client->thread, &status);
  client->background_node = NULL;
  return status;
}

void start_waiting_step(client_t *client, const char *node) {
  run_step(client, "^fill0");
  run_step(client, "^fill1");
  start_step(client, node);
  EVENTUALLY(run_step(client, "sum") == 0);
}

void await_step_stopped(const char *address, int ps_task) {
  const client_t *observer = open_client(address, "");
  EVENTUALLY(run_step(observer, ps_task ? "size1" : "size0") == 2);
}

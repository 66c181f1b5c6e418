// Ops, functions and handles in an eager context.
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "proto/status.pb-c.h"
#include "tests/api/eager_checks.h"

static void a_context_needs_no_cluster(TR_UNUSED void **state) {
  assert_ok(tryst_context_create(NULL, TIMEOUT_MS, &eager.context));
  assert_string_equal(tryst_context_devices(eager.context)[0], LOCAL);
  assert_null(tryst_context_devices(eager.context)[1]);
  tryst_handle_t *x = put(TRYST_DTYPE_FLOAT, "[[1, 2, 3]]", NULL);
  tryst_handle_t *product = OP("MatMul", {x, x}, {"transpose_a=true"});
  assert_int_equal(tryst_handle_dtype(product), TRYST_DTYPE_FLOAT);
  assert_int_equal(tryst_handle_rank(product), 2);
  assert_memory_equal(tryst_handle_dims(product), ((int64_t[]){3, 3}), 2 * sizeof(int64_t));
  assert_holds(product, "[[1, 2, 3], [2, 4, 6], [3, 6, 9]]", LOCAL);

  tryst_handle_t *parts[3];
  assert_fails(tryst_context_execute(eager.context, "Unpack", &x, 1, L("num=3", "axis=1"), NULL, TIMEOUT_MS, parts, 2),
               TR_INVALID_ARGUMENT, "Unpack: it has 3 outputs, not 2");
  assert_ok(tryst_context_execute(eager.context, "Unpack", &x, 1, L("num=3", "axis=1"), NULL, TIMEOUT_MS, parts, 3));
  for (int i = 0; i < 3; i++) assert_holds(*new_handle() = parts[i], test_format("[%d]", i + 1), LOCAL);

  assert_fails(TRY_OP("MatMul", {x, x}), TR_INVALID_ARGUMENT, "MatMul: /job:localhost");
  assert_fails(TRY_OP("Matmul", {x, x}), TR_NOT_FOUND, "Matmul: there is no op");
  assert_fails(TRY_OP("Assign", {x, x}), TR_INVALID_ARGUMENT, "references");
  close_context();
}

static void tensors_cross_between_any_two_devices(TR_UNUSED void **state) {
  open_context(NULL);
  assert_int_equal(tr_list_length(tryst_context_devices(eager.context)), 5);
  tryst_handle_t *text = put(TRYST_DTYPE_STRING, "['a', 'b']", NULL);
  static const char *const route[][2] = {
      {"/job:ps", PS}, {"/job:worker/task:1", WORKER}, {WORKER, WORKER}, {NULL, LOCAL}};
  for (size_t i = 0; i < TR_COUNT_OF(route); i++) {
    tryst_handle_t **copy = new_handle();
    assert_ok(tryst_handle_copy(text, route[i][0], TIMEOUT_MS, copy));
    assert_holds(text = *copy, "[\"a\", \"b\"]", route[i][1]);
  }
  assert_holds(OP("AddV2", {put(TRYST_DTYPE_INT64, "1", PS), put(TRYST_DTYPE_INT64, "2", NULL)}, .device = WORKER), "3",
               WORKER);
}

static tryst_handle_t *new_variable(const char *literal, const char *device) {
  tryst_handle_t *variable = OP("VarHandleOp", .attrs = {"dtype=int32", "shape=[]"}, .device = device);
  OP("AssignVariableOp", {variable, put(TRYST_DTYPE_INT32, literal, NULL)}, .has_no_output = true);
  return variable;
}

static void each_variable_is_new_and_draws_its_ops_to_its_device(TR_UNUSED void **state) {
  open_context(NULL);
  tryst_handle_t *first = new_variable("1", PS);
  tryst_handle_t *second = new_variable("2", PS);
  assert_holds(OP("ReadVariableOp", {first}, {"dtype=int32"}, WORKER), "1", PS);
  assert_holds(OP("ReadVariableOp", {second}, {"dtype=int32"}), "2", PS);
  assert_fails(tryst_handle_copy(first, WORKER, TIMEOUT_MS, new_handle()), TR_INVALID_ARGUMENT, "resource");
}

static void a_function_spans_tasks(TR_UNUSED void **state) {
  TR_AUTO(graph) *body = new_graph();
  TR_AUTO(graph) *library = new_graph();
  ADD(body, "total", "Placeholder", NULL, L("dtype=resource"));
  ADD(body, "x", "Placeholder", NULL, L("dtype=int32"));
  ADD(body, "square", "Square", L("x"), NULL);
  ADD(body, "add", "AssignAddVariableOp", L("total", "square"), NULL);
  assert_ok(tryst_graph_add(body, "negative", "Neg", L("square"), NULL, "/job:localhost"));
  assert_ok(tryst_graph_add_function(library, "accumulate", body, L("total", "x"), L("negative")));
  open_context(NULL);
  assert_ok(tryst_context_add_functions(eager.context, library, TIMEOUT_MS));
  assert_ok(tryst_context_add_functions(eager.context, library, TIMEOUT_MS));

  tryst_handle_t *total = new_variable("100", PS);
  tryst_handle_t *x = put(TRYST_DTYPE_INT32, "3", NULL);
  assert_holds(OP("accumulate", {total, x}, .device = WORKER), "-9", LOCAL);
  assert_holds(OP("accumulate", {total, x}), "-9", LOCAL);
  assert_holds(OP("ReadVariableOp", {total}, {"dtype=int32"}), "118", PS);
}

static double read_metric(const client_t *client, const char *name) {
  Tryst__V1__GetTaskStatusRequest request = TRYST__V1__GET_TASK_STATUS_REQUEST__INIT;
  request.with_metrics = true;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__TaskStatus *status;
  assert_ok(tr_channel_call(client->channel, "/tryst.v1.Monitor/GetTaskStatus", &request, tr_now() + TEST_TIMEOUT,
                            &tryst__v1__task_status__descriptor, &arena, &status));
  double sum = 0;
  for (size_t i = 0; i < status->n_metric; i++)
    sum += strcmp(status->metric[i]->name, name) ? 0 : status->metric[i]->value;
  return sum;
}

static void await_metric(const client_t *client, const char *name, double value) {
  for (int64_t deadline = tr_now() + TEST_TIMEOUT; read_metric(client, name) != value; usleep(1000)) {
    if (tr_now() > deadline) fail_msg("%s stays at %g, not %g", name, read_metric(client, name), value);
  }
}

static void metrics_show_what_is_kept_and_freed(TR_UNUSED void **state) {
  const char *local_address = test_free_address();
  open_context(L("mirroring=all", test_format("listen=%s", local_address)));
  const client_t *local = connect_client(local_address);
  const client_t *worker = connect_client(eager.cluster.addresses[TEST_WORKER_1]);
  tryst_handle_t *x = put(TRYST_DTYPE_INT32, "1", NULL);
  OP("Neg", {x}, .device = WORKER);
  assert_ok(tryst_context_set_thread_options(eager.context, L("mirroring=none")));
  OP("Neg", {x}, .device = WORKER);
  await_metric(local, "tryst_eager_handles", 1);
  await_metric(worker, "tryst_eager_contexts", 1);
  await_metric(worker, "tryst_eager_ops_total", 2);
  await_metric(worker, "tryst_eager_handles", 3);  // The outputs and the mirror.
  tryst_handle_destroy(TR_TAKE(eager.handles[0]));
  await_metric(local, "tryst_eager_handles", 0);
  await_metric(worker, "tryst_eager_handles", 2);
  close_context();
  await_metric(worker, "tryst_eager_contexts", 0);
}

static void a_lost_or_frozen_task_is_named_and_the_others_go_on(TR_UNUSED void **state) {
  open_context(L("heartbeat-timeout=2s"));
  tryst_handle_t *x = put(TRYST_DTYPE_INT32, "1", NULL);
  test_process_signal(eager.cluster.tasks[TEST_PS_0], SIGKILL);
  test_process_wait(eager.cluster.tasks[TEST_PS_0]);
  assert_fails(TRY_OP("Neg", {x}, .device = PS), TR_UNAVAILABLE, "/job:ps/replica:0/task:0");
  tryst_context_t *other;
  assert_fails(tryst_context_create(L(test_format("cluster=%s", eager.cluster.spec)), TIMEOUT_MS, &other),
               TR_UNAVAILABLE, "/job:ps/replica:0/task:0");
  freeze(eager.cluster.tasks[TEST_WORKER_1]);
  assert_fails(TRY_OP("Neg", {x}, .device = WORKER), TR_UNAVAILABLE, "silent");
  assert_holds(OP("Neg", {x}), "-1", LOCAL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      eager_test(a_context_needs_no_cluster),
      eager_test(tensors_cross_between_any_two_devices),
      eager_test(each_variable_is_new_and_draws_its_ops_to_its_device),
      eager_test(a_function_spans_tasks),
      eager_test(metrics_show_what_is_kept_and_freed),
      eager_test(a_lost_or_frozen_task_is_named_and_the_others_go_on),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

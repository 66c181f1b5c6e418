// The effect of each value of each option of an eager context.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/api/eager_checks.h"

static tr_status_t negate_elsewhere(tryst_dtype_t dtype) {
  return TRY_OP("Neg", {put(dtype, "1", PS)}, .device = WORKER);
}

// What the process writes to standard error while it negates a float.
static const char *log_of_negating(void) {
  FILE *log = fopen(test_scratch_path("log"), "w+e");
  int former = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  dup2(fileno(log), STDERR_FILENO);
  tr_status_t status = negate_elsewhere(TRYST_DTYPE_FLOAT);
  dup2(former, STDERR_FILENO);
  close(former);
  assert_ok(status);
  char text[1024] = "";
  assert_true(pread(fileno(log), text, sizeof text - 1, 0) >= 0);
  fclose(log);
  return test_format("%s", text);
}

static void placement_decides_whether_an_input_is_copied(TR_UNUSED void **state) {
  static const char refusal[] = "Neg: input 0 is on " PS ", but the op runs on " WORKER;
  open_context(L("placement=explicit"));
  assert_fails(negate_elsewhere(TRYST_DTYPE_INT32), TR_INVALID_ARGUMENT, refusal);
  tryst_handle_t **copy = new_handle();
  assert_ok(tryst_handle_copy(put(TRYST_DTYPE_INT32, "1", PS), WORKER, TIMEOUT_MS, copy));
  assert_holds(OP("Neg", {*copy}, .device = WORKER), "-1", WORKER);

  open_context(L("placement=silent-for-int32"));
  assert_ok(negate_elsewhere(TRYST_DTYPE_INT32));
  assert_fails(negate_elsewhere(TRYST_DTYPE_INT64), TR_INVALID_ARGUMENT, refusal);

  open_context(L("placement=warn"));
  const char *log = log_of_negating();
  assert_true(strstr(log, "warning") && strstr(log, "Neg: input 0 is on " PS ", and is copied to " WORKER));
  open_context(L("placement=silent"));
  assert_string_equal(log_of_negating(), "");
  open_context(NULL);
  assert_string_equal(log_of_negating(), "");
}

static void *negate_on_thread(void *input) {
  tryst_handle_t *output;
  tr_status_t status = try_op((op_t){"Neg", {input}, .device = WORKER}, &output);
  tryst_handle_destroy(output);
  return status;
}

static void a_thread_overrides_placement_for_itself(TR_UNUSED void **state) {
  open_context(L("placement=explicit"));
  assert_ok(tryst_context_set_thread_options(eager.context, L("placement=silent")));
  assert_ok(negate_elsewhere(TRYST_DTYPE_FLOAT));
  pthread_t thread;
  void *status;
  assert_int_equal(pthread_create(&thread, NULL, negate_on_thread, put(TRYST_DTYPE_FLOAT, "1", PS)), 0);
  pthread_join(thread, &status);
  assert_fails(status, TR_INVALID_ARGUMENT, "the op runs on");
  assert_ok(tryst_context_set_thread_options(eager.context, NULL));
  assert_fails(negate_elsewhere(TRYST_DTYPE_FLOAT), TR_INVALID_ARGUMENT, "the op runs on");
  assert_fails(tryst_context_set_thread_options(eager.context, L("placement=quiet")), TR_INVALID_ARGUMENT,
               "takes explicit|warn|silent|silent-for-int32, not 'quiet'");
  assert_fails(tryst_context_set_thread_options(eager.context, L("execution=async")), TR_INVALID_ARGUMENT, "execution");

  open_context(L("placement=explicit", "execution=async"));
  assert_ok(tryst_context_set_thread_options(eager.context, L("placement=silent")));
  assert_holds(OP("Neg", {put(TRYST_DTYPE_FLOAT, "1", PS)}, .device = WORKER), "-1", WORKER);
}

// How often a tensor on `home` crosses the relay when the worker uses it three times.
static size_t count_crossings(test_relay_t *relay, const char *home) {
  enum { SIZE = 1 << 18 };
  TR_AUTO(array) *bytes = NULL;
  tryst_handle_t **large = new_handle();
  assert_ok(tryst_array_create(TRYST_DTYPE_UINT8, 1, (int64_t[]){SIZE}, NULL, &bytes));
  assert_ok(tryst_handle_create(eager.context, bytes, home, TIMEOUT_MS, large));
  size_t before = test_relay_traffic(relay);
  for (int i = 0; i < 3; i++) assert_holds(OP("Size", {*large}, .device = WORKER), "262144", WORKER);
  return (test_relay_traffic(relay) - before) / SIZE;
}

static void mirroring_decides_how_often_a_tensor_crosses(TR_UNUSED void **state) {
  eager.cluster = test_cluster_plan();
  test_relay_t *relays[TEST_TASK_COUNT];
  for (int task = 0; task < TEST_TASK_COUNT; task++) relays[task] = start_task_behind_relay(&eager.cluster, task, NULL);
  open_context(L("mirroring=none"));
  assert_int_equal(count_crossings(relays[TEST_WORKER_1], NULL), 3);
  assert_int_equal(count_crossings(relays[TEST_PS_0], PS), 3);
  assert_ok(tryst_context_set_thread_options(eager.context, L("mirroring=all")));
  assert_int_equal(count_crossings(relays[TEST_WORKER_1], NULL), 1);

  open_context(L("mirroring=all"));
  assert_int_equal(count_crossings(relays[TEST_WORKER_1], NULL), 1);
  assert_int_equal(count_crossings(relays[TEST_PS_0], PS), 1);
  assert_ok(tryst_context_set_thread_options(eager.context, L("mirroring=none")));
  assert_int_equal(count_crossings(relays[TEST_WORKER_1], NULL), 3);
}

static void soft_placement_decides_about_a_missing_device(TR_UNUSED void **state) {
  open_context(L("soft-placement=on"));
  assert_holds(OP("Neg", {put(TRYST_DTYPE_INT32, "1", NULL)}, .device = "/job:ps/device:GPU:0"), "-1", PS);
  assert_holds(OP("Neg", {put(TRYST_DTYPE_INT32, "1", PS)}, .device = "/job:chief"), "-1", LOCAL);
  open_context(L("soft-placement=off"));
  tryst_handle_t *x = put(TRYST_DTYPE_INT32, "1", NULL);
  assert_fails(TRY_OP("Neg", {x}, .device = "/job:ps/device:GPU:0"), TR_INVALID_ARGUMENT, "'/job:ps/device:GPU:0'");
  assert_fails(TRY_OP("Neg", {x}, .device = "/job:chief"), TR_INVALID_ARGUMENT, "no device '/job:chief'");
}

static void placement_is_logged_on_request(TR_UNUSED void **state) {
  open_context(L("log-placement=on"));
  assert_non_null(strstr(log_of_negating(), "Executing op Neg in device " WORKER));
  open_context(L("log-placement=off"));
  assert_string_equal(log_of_negating(), "");
}

static void an_asynchronous_handle_becomes_ready_later(TR_UNUSED void **state) {
  eager.cluster = test_cluster_plan();
  test_relay_t *relays[TEST_TASK_COUNT];
  for (int task = 0; task < TEST_TASK_COUNT; task++) relays[task] = start_task_behind_relay(&eager.cluster, task, NULL);
  open_context(L("execution=async", "heartbeat-timeout=1m"));
  test_relay_stall(relays[TEST_PS_0], true);
  tryst_handle_t *first = OP("Neg", {put(TRYST_DTYPE_INT32, "[1, 2]", PS)}, .device = PS);
  TR_AUTO(array) *array = array_of(TRYST_DTYPE_INT32, "[[1, 1], [2, 2], [3, 3]]");
  tryst_handle_t **second = new_handle();
  assert_ok(tryst_handle_create(eager.context, array, NULL, TIMEOUT_MS, second));
  *(int32_t *)tryst_array_elements(array) = 99;
  tryst_handle_t *sum = OP("AddV2", {first, *second});
  assert_fails(tryst_handle_wait(sum, 20), TR_DEADLINE_EXCEEDED, "");
  assert_fails(tryst_context_wait(eager.context, 0), TR_DEADLINE_EXCEEDED, "");
  assert_false(tryst_handle_is_ready(first));
  assert_int_equal(tryst_handle_dtype(sum), TRYST_DTYPE_INT32);
  assert_int_equal(tryst_handle_rank(sum), -1);
  test_relay_stall(relays[TEST_PS_0], false);
  assert_holds(sum, "[[0, -1], [1, 0], [2, 1]]", LOCAL);
  assert_true(tryst_handle_is_ready(first));

  tryst_handle_t *queue = OP("FIFOQueueV2", .attrs = {"component_types=[int32]"}, .device = PS);
  assert_ok(tryst_context_wait(eager.context, TIMEOUT_MS));
  tryst_handle_t *never = OP("QueueDequeueV2", {queue}, {"component_types=[int32]"});
  OP("Neg", {never});
  assert_fails(tryst_handle_wait(never, 20), TR_DEADLINE_EXCEEDED, "");
  close_context();
}

static void an_error_comes_from_the_call_or_is_carried_by_handles(TR_UNUSED void **state) {
  open_context(L("execution=sync"));
  tryst_handle_t *zero = put(TRYST_DTYPE_INT32, "0", PS);
  assert_true(tryst_handle_is_ready(zero));
  assert_fails(TRY_OP("FloorDiv", {zero, zero}, .device = PS), TR_INVALID_ARGUMENT, "division by zero");
  assert_ok(tryst_context_wait(eager.context, TIMEOUT_MS));

  open_context(L("execution=async"));
  zero = put(TRYST_DTYPE_INT32, "0", PS);
  tryst_handle_t *dependent = OP("Neg", {OP("FloorDiv", {zero, zero}, .device = PS)});
  assert_fails(tryst_handle_wait(dependent, TIMEOUT_MS), TR_INVALID_ARGUMENT, "division by zero");
  assert_null(tryst_handle_device(dependent));
  assert_holds(OP("Neg", {zero}), "0", LOCAL);
  assert_fails(tryst_context_wait(eager.context, TIMEOUT_MS), TR_INVALID_ARGUMENT, "FloorDiv");
  assert_ok(tryst_context_wait(eager.context, TIMEOUT_MS));

  OP("Assert", {put(TRYST_DTYPE_BOOL, "false", NULL), zero}, .has_no_output = true);
  assert_fails(tryst_handle_wait(OP("Neg", {zero}), TIMEOUT_MS), TR_INVALID_ARGUMENT, "Assert");
  assert_fails(tryst_context_wait(eager.context, TIMEOUT_MS), TR_INVALID_ARGUMENT, "Assert");
  assert_holds(OP("Neg", {zero}), "0", LOCAL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      eager_test(placement_decides_whether_an_input_is_copied),
      eager_test(a_thread_overrides_placement_for_itself),
      eager_test(mirroring_decides_how_often_a_tensor_crosses),
      eager_test(soft_placement_decides_about_a_missing_device),
      eager_test(placement_is_logged_on_request),
      eager_test(an_asynchronous_handle_becomes_ready_later),
      eager_test(an_error_comes_from_the_call_or_is_carried_by_handles),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// `tryst worker`, `master`, `local` and `ops`, and what all commands share.
#include <signal.h>

#include "tests/cli/checks.h"

enum { MAX_CHILDREN = 8 };

static void every_command_has_help_with_an_example(TR_UNUSED void **state) {
  static const char *const commands[] = {"worker", "master", "local", "run", "ops"};
  test_outcome_t overview = test_run("--help");
  assert_int_equal(overview.status, 0);
  for (size_t i = 0; i < TR_COUNT_OF(commands); i++) {
    assert_non_null(strstr(overview.output, test_format("\n  %s ", commands[i])));
    test_outcome_t help = test_run(commands[i], "--help");
    assert_int_equal(help.status, 0);
    assert_non_null(strstr(help.output, test_format("Example:\n  tryst %s ", commands[i])));
  }
  assert_non_null(strstr(test_run("--version").output, "tryst 0."));
}

static void mistakes_name_their_flag(TR_UNUSED void **state) {
  const char *spec = test_format("ps=%s", test_free_address());
  assert_mistake(test_run(NULL), "a command is missing");
  assert_mistake(test_run("wroker"), "'wroker'");
  assert_mistake(test_run("worker", "--clutser", spec), "'--clutser'");
  assert_mistake(test_run("worker", "-xy"), "'-xy'");
  assert_mistake(test_run("worker", "--task", "ps:0"), "--cluster SPEC is required");
  assert_mistake(test_run("worker", "--cluster", spec, "--task"), "--task needs a value");
  assert_mistake(test_run("worker", "--cluster", "--task", "ps:0"), "--cluster needs a value");
  assert_mistake(test_run("worker", "--cluster", "ps", "--task", "ps:0"), "--cluster: 'ps'");
  assert_mistake(test_run("worker", "--cluster", spec, "--task", "ps:1"), "--task: the cluster has no task 'ps:1'");
  assert_mistake(test_run("worker", "--cluster", spec, "--task", "ps:0", "--task", "ps:0"), "--task is given twice");
  assert_mistake(test_run("master", "--cluster", spec), "--listen HOST:PORT is required");
  assert_mistake(test_run("master", "--cluster", spec, "--listen", "2222"), "--listen: address '2222'");
  assert_mistake(test_run("local", "extra"), "unexpected argument 'extra'");
  static const char *const bad_values[][2] = {
      {"--workers", "0"},           {"--ps", "two"},        {"--streams", "-1"},      {"--memory-limit", "1X"},
      {"--max-isa", "neon"},        {"--executor", "fast"}, {"--cost-quota", "soon"}, {"--cost-batch", "1.5"},
      {"--heartbeat-timeout", "0"}, {"--max-steps", "0"}};
  for (size_t i = 0; i < TR_COUNT_OF(bad_values); i++) {
    assert_mistake(test_run("local", bad_values[i][0], bad_values[i][1]), test_format("%s: ", bad_values[i][0]));
  }
}

static void ops_lists_the_registry(TR_UNUSED void **state) {
  assert_non_null(strstr(test_run("ops").output, "\nMatMul  T: float, double,"));
  assert_non_null(strstr(test_run("ops", "--signatures").output,
                         "\nPlaceholder() -> (output: dtype); dtype: type; shape: shape = ?\n"));
}

static void tasks_start_in_any_order(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  const char *target =
      test_process_read_line(test_spawn("master", "--cluster", cluster.spec, "--listen", "127.0.0.1:0"));
  test_process_t *early_client =
      test_spawn("run", COUNTER, "--target", target, "--feed", "amount=4", "--init", "init", "--fetch", "doubled");
  for (int task = TEST_TASK_COUNT; task-- > 0;) test_cluster_start_task(&cluster, task, NULL);
  assert_prints(test_process_wait(early_client), "doubled = 8\n");
  assert_counts_on(target);
  assert_counts_on(cluster.addresses[TEST_PS_0]);
}

static void servers_take_their_settings(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(
      (const char *[]){"--streams=1", "--memory-limit=64MiB", "--max-isa=baseline", "--executor=cost-model",
                       "--cost-quota=5us", "--cost-batch=2", "--no-polling", NULL});
  assert_counts_on(cluster.addresses[TEST_WORKER_0]);
}

static void a_task_binds_only_the_address_that_it_is_given(TR_UNUSED void **state) {
  const char *in_spec = test_free_address();
  const char *given = test_free_address();
  const char *spec = test_format("ps=%s", in_spec);
  test_process_t *moved = test_spawn("worker", "--cluster", spec, "--task", "ps:0", "--listen", given);
  assert_string_equal(test_process_read_line(moved), test_format("grpc://%s", given));
  assert_true(test_is_listening(given));
  assert_false(test_is_listening(in_spec));

  test_process_read_line(test_spawn("worker", "--cluster", spec, "--task", "ps:0"));
  assert_true(test_is_listening(in_spec));
  // All of 127/8 is loopback, and reaches a server that has bound every interface.
  assert_false(test_is_listening(test_format("127.0.0.2%s", strchr(in_spec, ':'))));
  assert_mistake(test_run("worker", "--cluster", spec, "--task", "ps:0"), in_spec);
  assert_mistake(test_run("local", "--listen", in_spec), in_spec);
}

static void signals_stop_a_server_cleanly(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  assert_counts_on(cluster.addresses[TEST_WORKER_0]);
  for (int task = 0; task < TEST_TASK_COUNT; task++) {
    test_process_signal(cluster.tasks[task], task % 2 ? SIGINT : SIGTERM);
    assert_prints(test_process_wait(cluster.tasks[task]), "");
    assert_false(test_is_listening(cluster.addresses[task]));
  }
}

static test_process_t *start_local(pid_t out_children[MAX_CHILDREN]) {
  const char *address = test_free_address();
  test_process_t *local =
      test_spawn("local", "--ps", "2", "--workers", "2", "--listen", address, "--streams", "1", "--no-polling");
  const char *target = test_process_read_line(local);
  assert_string_equal(target, test_format("grpc://%s", address));
  assert_int_equal(test_process_children(local, out_children, MAX_CHILDREN), TEST_TASK_COUNT);
  assert_counts_on(target);
  return local;
}

static void assert_gone(const pid_t *children) {
  for (int i = 0; i < TEST_TASK_COUNT; i++) assert_int_equal(kill(children[i], 0), -1);
}

static void local_stops_its_tasks(TR_UNUSED void **state) {
  pid_t children[MAX_CHILDREN];
  test_process_t *local = start_local(children);
  test_process_signal(local, SIGTERM);
  assert_prints(test_process_wait(local), "");
  assert_gone(children);
}

static void local_takes_its_tasks_along_when_it_is_killed(TR_UNUSED void **state) {
  pid_t children[MAX_CHILDREN];
  test_process_t *local = start_local(children);
  test_process_signal(local, SIGKILL);
  assert_int_equal(test_process_wait(local).status, 128 + SIGKILL);
  for (int i = 0; i < TEST_TASK_COUNT; i++) assert_int_equal(test_wait_for_orphan(children[i]), 128 + SIGKILL);
}

static void local_ends_when_a_task_dies(TR_UNUSED void **state) {
  pid_t children[MAX_CHILDREN];
  test_process_t *local = start_local(children);
  assert_int_equal(kill(children[0], SIGKILL), 0);
  test_outcome_t outcome = test_process_wait(local);
  assert_int_equal(outcome.status, 1);
  assert_non_null(strstr(outcome.errors, "died of signal 9"));
  assert_gone(children);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      process_test(every_command_has_help_with_an_example),
      process_test(mistakes_name_their_flag),
      process_test(ops_lists_the_registry),
      process_test(tasks_start_in_any_order),
      process_test(servers_take_their_settings),
      process_test(a_task_binds_only_the_address_that_it_is_given),
      process_test(signals_stop_a_server_cleanly),
      process_test(local_stops_its_tasks),
      process_test(local_takes_its_tasks_along_when_it_is_killed),
      process_test(local_ends_when_a_task_dies),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

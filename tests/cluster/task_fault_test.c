// Tasks and masters that die, freeze, stop, start late or start again.
#include <glob.h>

#include "tests/cluster/faults.h"

static const char *name_and_address(const char *name, const test_cluster_t *cluster, int task) {
  return test_format("%s at %s", name, cluster->addresses[task]);
}

static void kill_task(const test_cluster_t *cluster, int task) {
  test_process_signal(cluster->tasks[task], SIGKILL);
  test_process_wait(cluster->tasks[task]);
}

static void a_killed_task_is_named_and_its_step_stops_everywhere(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS("--heartbeat-timeout=1h", "--connect-timeout=1h"));
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0], "");
  start_waiting_step(client, "wait");
  kill_task(&cluster, TEST_WORKER_1);
  const char *culprit = name_and_address(WORKER_1, &cluster, TEST_WORKER_1);
  assert_fails(finish_step(client), TR_UNAVAILABLE, culprit);
  assert_fails(try_step(client, "sum"), TR_UNAVAILABLE, culprit);
  await_step_stopped(cluster.addresses[TEST_PS_0], 0);
  await_step_stopped(cluster.addresses[TEST_PS_1], 1);
}

static void a_frozen_task_is_found_out_and_may_come_back(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS("--heartbeat-timeout=1.5s", "--connect-timeout=1h"));
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0], "");
  start_waiting_step(client, "wait");
  freeze(cluster.tasks[TEST_PS_1]);
  const char *culprit = name_and_address(PS_1, &cluster, TEST_PS_1);
  // It "has been silent", or "has not answered" if the task that tells was still dialling it.
  assert_fails(finish_step(client), TR_UNAVAILABLE, test_format("%s: it has ", culprit));
  assert_fails(try_step(client, "sum"), TR_UNAVAILABLE, culprit);
  await_step_stopped(cluster.addresses[TEST_PS_0], 0);
  test_process_signal(cluster.tasks[TEST_PS_1], SIGCONT);
  EVENTUALLY(code_of(try_step(client, "sum")) == TR_CODE_OK);
  await_step_stopped(cluster.addresses[TEST_PS_1], 1);
}

static size_t count_descriptors(const test_process_t *process) {
  glob_t found;
  assert_int_equal(glob(test_format("/proc/%d/fd/*", test_process_id(process)), 0, NULL, &found), 0);
  size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

static void attempts_to_reach_a_frozen_task_leave_no_connections(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  test_process_t *master;
  client_t *client = open_client(start_master(&cluster, FLAGS("--connect-timeout=0.1s"), &master), "");
  size_t before = count_descriptors(master);
  freeze(cluster.tasks[TEST_PS_0]);
  for (int i = 0; i < 8; i++) assert_fails(try_step(client, "init"), TR_UNAVAILABLE, "it has not answered");
  test_process_signal(cluster.tasks[TEST_PS_0], SIGCONT);
  EVENTUALLY(code_of(try_step(client, "init")) == TR_CODE_OK);
  EVENTUALLY(count_descriptors(master) <= before + 1);
}

static void a_busy_task_is_not_taken_for_dead_and_still_obeys_sigterm(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS("--heartbeat-timeout=1.5s", "--streams=1", "--stop-timeout=0.3s"));
  // A decomposition is one call into LAPACK. A product would notice the deadline between its pieces.
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0],
                                 "side = Const() value=4000 @/job:ps/task:0\n"
                                 "sides = Pack(side, side) N=2 @/job:ps/task:0\n"
                                 "noise = RandomUniform(sides) dtype=double @/job:ps/task:0\n"
                                 "square = VariableV2() dtype=double shape=(4000,4000) @/job:ps/task:0\n"
                                 "fill = Assign(square, noise) T=double @/job:ps/task:0\n"
                                 "factors = Svd(square) T=double @/job:ps/task:0\n");
  assert_ok(try_step(client, "^fill"));
  assert_int_equal(code_of(try_step(client, "^factors", 2500 * TR_MILLISECOND)), TR_DEADLINE_EXCEEDED);
  int64_t began = tr_now();
  test_process_signal(cluster.tasks[TEST_PS_0], SIGTERM);
  assert_int_equal(test_process_wait(cluster.tasks[TEST_PS_0]).status, 0);
  assert_in_range(tr_now() - began, 300 * TR_MILLISECOND, 10 * TR_SECOND);  // The kernel was still running.
}

static void only_the_tasks_of_a_step_are_waited_for(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  client_t *hasty = open_client(start_master(&cluster, FLAGS("--connect-timeout=0.2s"), NULL), "");
  client_t *patient = open_client(start_master(&cluster, FLAGS("--connect-timeout=1h"), NULL), "");
  start_step(patient, "init");
  assert_fails(try_step(hasty, "init"), TR_UNAVAILABLE,
               test_format("%s: it has not answered in 0.2 s", name_and_address(PS_0, &cluster, TEST_PS_0)));
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  assert_ok(finish_step(patient));
  assert_int_equal(run_step(patient, "bump"), 2);
}

static void a_restart_aborts_old_sessions_and_serves_new_ones(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  client_t *old = open_client(cluster.addresses[TEST_WORKER_0], "");
  assert_int_equal(run_step(old, "sum"), 0);
  kill_task(&cluster, TEST_PS_1);
  test_cluster_start_task(&cluster, TEST_PS_1, NULL);
  assert_int_equal(run_step(open_client(cluster.addresses[TEST_WORKER_0], ""), "sum"), 0);
  assert_fails(try_step(old, "sum"), TR_ABORTED, PS_1 " has restarted");
  assert_fails(try_step(old, "size1"), TR_ABORTED, PS_1 " has restarted");
  assert_int_equal(run_step(old, "size0"), 0);
}

static void steps_stop_when_their_master_dies(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS("--heartbeat-timeout=1h"));
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0], "");
  start_waiting_step(client, "wait");
  kill_task(&cluster, TEST_WORKER_0);
  assert_int_equal(code_of(finish_step(client)), TR_UNAVAILABLE);
  await_step_stopped(cluster.addresses[TEST_PS_0], 0);
  await_step_stopped(cluster.addresses[TEST_PS_1], 1);
}

static void steps_stop_when_their_client_dies(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  const char *master = cluster.addresses[TEST_WORKER_0];
  const char *front = test_free_address();
  test_relay_t *relay = test_relay_start(front, master);
  client_t *client = open_client(front, "");
  start_waiting_step(client, "wait");
  test_relay_stop(relay);  // To the master, this is what the client's death looks like.
  await_step_stopped(master, 0);
  await_step_stopped(master, 1);
}

static void sigterm_ends_steps_with_unavailable_and_frees_the_port(TR_UNUSED void **state) {
  static const int victims[] = {TEST_PS_1, TEST_WORKER_0};  // A task of the step, and its master.
  for (size_t i = 0; i < TR_COUNT_OF(victims); i++) {
    test_cluster_t cluster = test_cluster_start(FLAGS("--stop-timeout=1h"));
    client_t *client = open_client(cluster.addresses[TEST_WORKER_0], "");
    start_waiting_step(client, "wait");
    test_process_signal(cluster.tasks[victims[i]], i ? SIGINT : SIGTERM);
    assert_int_equal(code_of(finish_step(client)), TR_UNAVAILABLE);
    assert_int_equal(test_process_wait(cluster.tasks[victims[i]]).status, 0);
    assert_false(test_is_listening(cluster.addresses[victims[i]]));
    await_step_stopped(cluster.addresses[TEST_PS_0], 0);
  }
}

static void a_session_closes_whatever_state_its_tasks_are_in(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS("--heartbeat-timeout=1h", "--connect-timeout=1h"));
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0], "");
  start_waiting_step(client, "wait");
  freeze(cluster.tasks[TEST_PS_1]);
  assert_ok(close_session(client));
  assert_fails(finish_step(client), TR_CANCELLED, "closed");
  await_step_stopped(cluster.addresses[TEST_PS_0], 0);

  test_process_signal(cluster.tasks[TEST_WORKER_0], SIGTERM);
  assert_int_equal(test_process_wait(cluster.tasks[TEST_WORKER_0]).status, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      fault_test(a_killed_task_is_named_and_its_step_stops_everywhere),
      fault_test(a_frozen_task_is_found_out_and_may_come_back),
      fault_test(attempts_to_reach_a_frozen_task_leave_no_connections),
      fault_test(a_busy_task_is_not_taken_for_dead_and_still_obeys_sigterm),
      fault_test(only_the_tasks_of_a_step_are_waited_for),
      fault_test(a_restart_aborts_old_sessions_and_serves_new_ones),
      fault_test(steps_stop_when_their_master_dies),
      fault_test(steps_stop_when_their_client_dies),
      fault_test(sigterm_ends_steps_with_unavailable_and_frees_the_port),
      fault_test(a_session_closes_whatever_state_its_tasks_are_in),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

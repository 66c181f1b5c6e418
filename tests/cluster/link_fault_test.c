// Connections that drop or stall between processes that live on, and sessions that are left behind.
#include "tests/cluster/faults.h"

typedef struct {
  test_cluster_t cluster;
  test_relay_t *relays[TEST_TASK_COUNT];
  client_t *client;
} scene_t;

// Every link goes through a relay. The client reaches its master directly.
static scene_t start_behind_relays(const char *const *flags) {
  scene_t scene = {.cluster = test_cluster_plan()};
  for (int task = 0; task < TEST_TASK_COUNT; task++)
    scene.relays[task] = start_task_behind_relay(&scene.cluster, task, flags);
  scene.client = open_client(start_master(&scene.cluster, flags, NULL),
                             "here = Const() value=0 @/job:worker/task:1\n"
                             "bump_and_wait = Identity(wait, ^bump) @/job:worker/task:1\n");
  return scene;
}

static void assert_recovers_without_a_replay(const scene_t *scene) {
  await_step_stopped(scene->cluster.addresses[TEST_PS_0], 0);
  await_step_stopped(scene->cluster.addresses[TEST_PS_1], 1);
  EVENTUALLY(code_of(try_step(scene->client, "sum")) == TR_CODE_OK);
  assert_int_equal(run_step(scene->client, "count"), 2);
}

static void start_bumping_step(const scene_t *scene) {
  run_step(scene->client, "init");
  start_waiting_step(scene->client, "bump_and_wait");
  EVENTUALLY(run_step(scene->client, "count") == 2);
}

static void a_cut_between_the_master_and_a_task_fails_the_step_once(TR_UNUSED void **state) {
  scene_t scene = start_behind_relays(FLAGS("--heartbeat-timeout=1h"));
  start_bumping_step(&scene);
  test_relay_cut(scene.relays[TEST_PS_0], 0);
  assert_fails(finish_step(scene.client), TR_UNAVAILABLE, PS_0);
  assert_recovers_without_a_replay(&scene);
}

static void a_cut_between_two_tasks_fails_the_step_once(TR_UNUSED void **state) {
  scene_t scene = start_behind_relays(FLAGS("--heartbeat-timeout=1h"));
  // Each relay's first connection is then the master's.
  run_step(scene.client, "size0");
  run_step(scene.client, "size1");
  run_step(scene.client, "here");
  start_bumping_step(&scene);
  test_relay_cut(scene.relays[TEST_PS_0], 1);
  test_relay_cut(scene.relays[TEST_WORKER_1], 1);
  assert_fails(finish_step(scene.client), TR_UNAVAILABLE, " cannot reach /job:");
  assert_recovers_without_a_replay(&scene);
}

static void a_stalled_connection_is_found_out_by_heartbeat(TR_UNUSED void **state) {
  scene_t scene = start_behind_relays(FLAGS("--heartbeat-timeout=1.5s"));
  start_bumping_step(&scene);
  test_relay_stall(scene.relays[TEST_PS_0], true);
  assert_fails(finish_step(scene.client), TR_UNAVAILABLE, "it has been silent");
  test_relay_stall(scene.relays[TEST_PS_0], false);
  assert_recovers_without_a_replay(&scene);
}

static void a_client_that_falls_silent_loses_its_step_and_a_patient_one_does_not(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, FLAGS("--heartbeat-timeout=1.5s"));
  client_t *observer = open_client(cluster.addresses[TEST_PS_0], "");
  client_t *patient = open_client(cluster.addresses[TEST_PS_0],
                                  "gate = FIFOQueueV2() component_types=[int32] @/job:ps/task:0\n"
                                  "pass = QueueDequeueV2(gate) component_types=[int32]\n"
                                  "open = QueueEnqueueV2(gate, one) Tcomponents=[int32]\n");
  start_step(patient, "pass");
  const char *front = test_free_address();
  test_relay_t *relay = test_relay_start(front, cluster.addresses[TEST_PS_0]);
  client_t *silent = open_client(front, "");
  run_step(observer, "^fill0");
  start_step(silent, "take0");
  EVENTUALLY(run_step(observer, "size0") == 0);
  test_relay_stall(relay, true);
  await_step_stopped(cluster.addresses[TEST_PS_0], 0);
  test_relay_stop(relay);
  run_step(patient, "^open");
  assert_ok(finish_step(patient));
}

static void a_repeated_request_is_not_applied_again(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  client_t *client = open_client(cluster.addresses[TEST_PS_0], "");
  run_step(client, "init");
  assert_ok(try_step(client, "bump", .request_id = 7));
  assert_fails(try_step(client, "bump", .request_id = 7), TR_ABORTED, "twice");
  assert_int_equal(run_step(client, "count"), 2);
}

// With this limit ps 0 has room for one hoard, so a second one fits only when the first one's session has gone.
#define ROOM_FOR_ONE_HOARD "--memory-limit=64M"

static void an_unused_session_expires_but_not_while_a_step_runs(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS(ROOM_FOR_ONE_HOARD));
  const char *master = start_master(&cluster, FLAGS("--session-timeout=1s"), NULL);
  client_t *waiting = open_client(master, "");
  start_waiting_step(waiting, "wait");
  client_t *abandoned = open_client(master, "");
  run_step(abandoned, "^hoard");
  client_t *heir = open_client(cluster.addresses[TEST_PS_0], "");
  EVENTUALLY(code_of(try_step(heir, "^hoard")) == TR_CODE_OK);
  assert_fails(try_step(abandoned, "one"), TR_ABORTED, "expired");
  run_step(heir, "^first0");
  run_step(heir, "^first1");
  assert_ok(finish_step(waiting));
}

static void a_task_drops_a_dead_masters_session_and_keeps_a_live_ones(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_relay_t *relay = start_task_behind_relay(&cluster, TEST_PS_0, FLAGS(ROOM_FOR_ONE_HOARD, "--orphan-timeout=2s"));
  test_process_t *doomed;
  client_t *survivor = open_client(start_master(&cluster, NULL, NULL), "");
  run_step(survivor, "init");
  run_step(open_client(start_master(&cluster, NULL, &doomed), ""), "^hoard");
  freeze(doomed);
  test_relay_cut(relay, 0);
  test_process_signal(doomed, SIGKILL);
  client_t *heir = open_client(cluster.addresses[TEST_PS_0], "");
  assert_int_equal(code_of(try_step(heir, "^hoard")), TR_RESOURCE_EXHAUSTED);
  EVENTUALLY(code_of(try_step(heir, "^hoard")) == TR_CODE_OK);
  assert_int_equal(run_step(survivor, "init"), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      fault_test(a_cut_between_the_master_and_a_task_fails_the_step_once),
      fault_test(a_cut_between_two_tasks_fails_the_step_once),
      fault_test(a_stalled_connection_is_found_out_by_heartbeat),
      fault_test(a_client_that_falls_silent_loses_its_step_and_a_patient_one_does_not),
      fault_test(a_repeated_request_is_not_applied_again),
      fault_test(an_unused_session_expires_but_not_while_a_step_runs),
      fault_test(a_task_drops_a_dead_masters_session_and_keeps_a_live_ones),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

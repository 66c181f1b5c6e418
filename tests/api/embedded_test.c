// Tasks inside this process: they have no sockets, and share buffers without sharing changes.
#include <sys/stat.h>

#include "tests/api/eager_checks.h"
#include "tests/api/scene.h"
#include "tests/support/graphs.h"

static scene_t embed(const char *nodes) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(test_graph_def(&arena, nodes), &bytes);
  scene_t scene;
  assert_ok(tryst_graph_load(test_write_file("graph.pb", bytes.data, bytes.size), NULL, &scene.graph));
  assert_ok(tryst_embed(scene.graph, NULL, &scene.client));
  assert_ok(tryst_session_open(scene.client, scene.graph, NULL, TIMEOUT_MS, &scene.session));
  return scene;
}

static void run(const scene_t *scene, const char *target) {
  TR_AUTO(step) *step = NULL;
  assert_ok(tryst_step_prepare(scene->session, NULL, NULL, L(target), NULL, TIMEOUT_MS, &step));
  assert_ok(tryst_step_run(step, NULL, TIMEOUT_MS, NULL));
}

static tryst_array_t *fetch(const scene_t *scene, const char *name) {
  TR_AUTO(step) *step = NULL;
  tryst_array_t *value;
  assert_ok(tryst_step_prepare(scene->session, NULL, L(name), NULL, NULL, TIMEOUT_MS, &step));
  assert_ok(tryst_step_run(step, NULL, TIMEOUT_MS, &value));
  return value;
}

static int count_sockets(void) {
  int count = 0;
  struct stat info;
  for (int descriptor = 0; descriptor < 1024; descriptor++)
    count += !fstat(descriptor, &info) && S_ISSOCK(info.st_mode);
  return count;
}

static void embedded_tasks_have_no_socket(TR_UNUSED void **state) {
  int before = count_sockets();
  AUTO_SCENE scene = embed(
      "words = Const() value=string:[\"a\",\"b\"] @/job:ps/task:1\n"
      "twice = Add(words, words) T=string @/job:worker/task:1\n");
  assert_array(fetch(&scene, "twice"), "[\"aa\", \"bb\"]");
  assert_int_equal(count_sockets(), before);
}

static void a_context_without_a_cluster_has_no_socket(TR_UNUSED void **state) {
  int before = count_sockets();
  assert_ok(tryst_context_create(L("listen=127.0.0.1:0"), TIMEOUT_MS, &eager.context));
  assert_holds(OP("Neg", {put(TRYST_DTYPE_INT32, "3", NULL)}), "-3", LOCAL);
  assert_int_equal(count_sockets(), before);
}

static void an_update_on_one_task_leaves_the_copy_on_another_alone(TR_UNUSED void **state) {
  AUTO_SCENE scene = embed(
      "ones = Const() value=int32(1000):[1] @/job:ps\n"
      "axis = Const() value=0\n"
      "v = VarHandleOp() dtype=int32 shape=(1000) shared_name='v' @/job:ps\n"
      "w = VarHandleOp() dtype=int32 shape=(1000) shared_name='w' @/job:worker\n"
      "init = AssignVariableOp(v, ones) dtype=int32\n"
      "bump_v = AssignAddVariableOp(v, ones) dtype=int32\n"
      "bump_w = AssignAddVariableOp(w, ones) dtype=int32\n"
      "read_v = ReadVariableOp(v) dtype=int32\n"
      "read_w = ReadVariableOp(w) dtype=int32\n"
      "copy = AssignVariableOp(w, read_v) dtype=int32\n"
      "sum_v = Sum(read_v, axis)\n"
      "sum_w = Sum(read_w, axis)\n");
  const char *const steps[] = {"init", "bump_v", "copy", "bump_v"};
  for (size_t i = 0; i < TR_COUNT_OF(steps); i++) run(&scene, steps[i]);
  assert_array(fetch(&scene, "sum_w"), "2000");
  run(&scene, "copy");
  run(&scene, "bump_w");
  assert_array(fetch(&scene, "sum_v"), "3000");
  assert_array(fetch(&scene, "sum_w"), "4000");
}

static void a_list_crosses_between_tasks(TR_UNUSED void **state) {
  AUTO_SCENE scene = embed(
      "values = Const() value=int32:[4,5] @/job:ps\n"
      "any = Const() value=-1\n"
      "list = TensorListFromTensor(values, any) element_dtype=int32 shape_type=int32 @/job:ps\n"
      "stack = TensorListStack(list, any) element_dtype=int32 @/job:worker\n");
  assert_array(fetch(&scene, "stack"), "[4, 5]");
}

// The first size travels in the offer, and the second round a ring.
static void an_all_reduce_leaves_its_inputs_alone(TR_UNUSED void **state) {
  for (int size = 100; size <= 300000; size *= 3000) {
    AUTO_SCENE scene =
        embed(test_format("length = Const() value=int32:[%d]\n"
                          "one = Const() value=1\n"
                          "a = Fill(length, one) @/job:worker/task:0\n"
                          "b = Fill(length, two) @/job:worker/task:1\n"
                          "two = Const() value=2\n"
                          "axis = Const() value=0\n"
                          "ra = CollectiveReduceV2(a, two, two, two) merge_op='Add' final_op='Id' @/job:worker/task:0\n"
                          "rb = CollectiveReduceV2(b, two, two, two) merge_op='Add' final_op='Id' @/job:worker/task:1\n"
                          "both = AddV2(ra, rb)\n"
                          "sum = Sum(both, axis)\n",
                          size));
    for (int round = 0; round < 3; round++) assert_array(fetch(&scene, "sum"), test_format("%d", 6 * size));
  }
}

static void timeouts_and_cancels_reach_embedded_tasks(TR_UNUSED void **state) {
  AUTO_SCENE scene = embed(
      "queue = FIFOQueueV2() component_types=[int32] @/job:ps\n"
      "seven = Const() value=7\n"
      "put = QueueEnqueueV2(queue, seven) Tcomponents=[int32]\n"
      "take = QueueDequeueV2(queue) component_types=[int32]\n"
      "stuck = Neg(take) @/job:worker\n");
  TR_AUTO(step) *step = NULL;
  tryst_array_t *value;
  assert_ok(tryst_step_prepare(scene.session, NULL, L("stuck"), NULL, NULL, TIMEOUT_MS, &step));
  assert_fails(tryst_step_run(step, NULL, 100, &value), TR_DEADLINE_EXCEEDED, "");
  TR_AUTO(run) *waiting = NULL;
  assert_ok(tryst_step_start(step, NULL, TRYST_FOREVER, NULL, NULL, &waiting));
  tryst_run_cancel(waiting);
  assert_fails(tryst_run_wait(waiting, &value), TR_CANCELLED, "");
  // The tasks hear of a cancel after the client does, so a stopped step may still take an element.
  for (int i = 0; i < 3; i++) run(&scene, "put");
  assert_array(fetch(&scene, "stuck"), "-7");
}

static void tasks_stop_while_jobs_run_and_wait(TR_UNUSED void **state) {
  for (int round = 0; round < 5; round++) {
    AUTO_SCENE scene = embed(
        "queue = FIFOQueueV2() component_types=[int32] @/job:ps/task:1\n"
        "take = QueueDequeueV2(queue) component_types=[int32]\n"
        "size = QueueSizeV2(queue)\n"
        "stuck = Neg(take) @/job:worker/task:1\n"
        "busy = Neg(size) @/job:ps/task:0\n");
    tryst_job_t *stuck;
    tryst_job_t *busy;
    assert_ok(tryst_job_submit(scene.client, scene.graph, NULL, NULL, L("step=stuck"), TIMEOUT_MS, &stuck));
    assert_ok(
        tryst_job_submit(scene.client, scene.graph, NULL, NULL, L("step=busy", "steps=1000000000"), TIMEOUT_MS, &busy));
    tryst_job_destroy(stuck);
    tryst_job_destroy(busy);
    assert_array(fetch(&scene, "busy"), "0");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      process_test(embedded_tasks_have_no_socket),
      eager_test(a_context_without_a_cluster_has_no_socket),
      process_test(an_update_on_one_task_leaves_the_copy_on_another_alone),
      process_test(a_list_crosses_between_tasks),
      process_test(an_all_reduce_leaves_its_inputs_alone),
      process_test(timeouts_and_cancels_reach_embedded_tasks),
      process_test(tasks_stop_while_jobs_run_and_wait),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

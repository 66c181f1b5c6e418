#include <signal.h>

#include "tests/cli/checks.h"

static const char *write_graph(const char *name, const char *text) { return test_write_file(name, text, strlen(text)); }

static void run_supplies_the_tasks_that_the_graph_names(TR_UNUSED void **state) {
  assert_prints(test_run("run", COUNTER, "--feed", "amount=5", "--init", "init", "--step", "step", "--steps", "100",
                         "--report", "doubled", "--fetch", "read", "--fetch", "doubled:0", "--fetch", "read"),
                "read = 1000\ndoubled:0 = 10\nread = 1000\n");
}

static void steps_default_to_one_and_inits_run_in_order(TR_UNUSED void **state) {
  assert_prints(test_run("run", "--feed=amount=1", "--init=init", "--step=step", "--fetch=read", "--", COUNTER),
                "read = 2\n");
  assert_prints(test_run("run", COUNTER, "--feed=amount=1", "--init=init", "--init=step", "--step=step", "--steps=0",
                         "--fetch=read"),
                "read = 2\n");
}

static void a_graph_may_be_binary_and_name_no_device(TR_UNUSED void **state) {
  static const char binary[] =
      "\n\x1d\n\x01x\x12\x0bPlaceholder*\x0b\n\x05"
      "dtype\x12\x02\x30\x01";
  const char *path = test_write_file("graph.pb", binary, sizeof binary - 1);
  assert_prints(test_run("run", path, "--feed", "x=1.5", "--fetch", "x"), "x = 1.5\n");
  const char *text = "node { name: 'x' op: 'Placeholder' device: '/task:2' attr { key: 'dtype' value { type: 10 } } }";
  assert_prints(test_run("run", write_graph("text.pb", text), "--feed", "x=true", "--fetch", "x"), "x = true\n");
}

static void literals_may_feed_any_tensor(TR_UNUSED void **state) {
  assert_prints(test_run("run", COUNTER, "--feed", "pairs=[[1,2],[3,4.5]]", "--feed", "text=a=b /c", "--fetch",
                         "same_pairs", "--fetch", "text"),
                "same_pairs = [[1, 2], [3, 4.5]]\ntext = \"a=b /c\"\n");
  assert_prints(test_run("run", COUNTER, "--feed=doubled:0=7", "--init=init", "--step=step", "--fetch=read"),
                "read = 7\n");
}

static void a_saved_fetch_can_be_fed(TR_UNUSED void **state) {
  const char *path = test_scratch_path("result.npy");
  assert_prints(test_run("run", COUNTER, "--feed", "amount=2", "--fetch", test_format("doubled=%s", path)), "");
  assert_prints(test_run("run", COUNTER, "--feed", test_format("amount=%s", path), "--fetch", "doubled"),
                "doubled = 8\n");
  assert_mistake(test_run("run", COUNTER, "--feed", test_format("pairs=%s", path), "--fetch", "pairs"),
                 "--feed pairs: the shape is [], but the graph wants [?,2]");
}

static void variables_outlive_a_run_and_a_mistake_leaves_them_alone(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  const char *target = cluster.addresses[TEST_WORKER_0];
  assert_counts_on(test_format("grpc://%s", target));
  assert_mistake(test_run("run", COUNTER, "--target", target, "--init", "init", "--fetch", "raed"), "raed");
  assert_prints(test_run("run", COUNTER, "--target", target, "--fetch", "read"), "read = 42\n");
}

static void mistakes_in_files_name_the_file(TR_UNUSED void **state) {
  assert_mistake(test_run("run", "absent.pb", "--fetch", "x"), "absent.pb: No such file");
  assert_mistake(test_run("run", "tests", "--fetch", "x"), "tests: the folder has no saved_model.pb");
  static const char *const graphs[][3] = {
      {"empty.pb", "", "empty.pb: the graph has no nodes"},
      {"typo.pbtxt", "node {\n  nmae: 'x' }", "typo.pbtxt: line 2, column 3: NodeDef has no field 'nmae'"},
      {"cut.pb", "\n\x20\x12", "cut.pb: malformed GraphDef"},
      {"wide.pbtxt", "\xff\xfen", "wide.pbtxt: this is UTF-16"},
      {"huge.pbtxt", "node { name: 'x' op: 'NoOp' device: '/task:2147483647' }", "node 'x': the graph names more than"},
      {"device.pbtxt", "node { name: 'x' op: 'NoOp' device: 'nowhere' }", "device.pbtxt: node 'x'"},
      {"op.pbtxt", "node { name: 'x' op: 'NoSuchOp' }", "NoSuchOp"},
  };
  for (size_t i = 0; i < TR_COUNT_OF(graphs); i++) {
    assert_mistake(test_run("run", write_graph(graphs[i][0], graphs[i][1]), "--step", "x"), graphs[i][2]);
  }
  assert_mistake(test_run("run", COUNTER, "--feed", "amount=absent.npy"), "--feed amount: absent.npy: No such file");
  assert_mistake(test_run("run", COUNTER, "--fetch", "zero=absent/x.npy"), "--fetch zero: absent/x.npy: No such file");
  assert_mistake(test_run("run", COUNTER, "--fetch", "zero=/dev/full"), "/dev/full: No space left");
}

static void mistakes_in_flags_name_the_flag_or_node(TR_UNUSED void **state) {
  assert_mistake(test_run("run"), "GRAPH is missing");
  assert_mistake(test_run("run", COUNTER), "nothing to run");
  assert_mistake(test_run("run", COUNTER, "--steps", "3"), "--steps needs a --step");
  assert_mistake(test_run("run", COUNTER, "--step", "step", "--steps", "-1"), "--steps: -1");
  assert_mistake(test_run("run", COUNTER, "--step", "step", "--timeout", "soon"), "--timeout: 'soon'");
  assert_mistake(test_run("run", COUNTER, "--feed", "amount"), "--feed amount: expected NAME=");
  assert_mistake(test_run("run", COUNTER, "--feed", "amuont=1"), "no node 'amuont'");
  assert_mistake(test_run("run", COUNTER, "--feed", "amount=3000000000"), "3000000000 does not fit in int32");
  assert_mistake(test_run("run", COUNTER, "--init", "inti"), "inti");
  assert_mistake(test_run("run", COUNTER, "--fetch", "doubled"), "amount");
  assert_mistake(test_run("run", COUNTER, "--fetch", "read"), "total");
  assert_mistake(test_run("run", COUNTER, "--step=init", "--feed=text=a", "--report=text"), "--report text");
  const char *nobody = test_free_address();
  assert_mistake(test_run("run", COUNTER, "--fetch=zero", "--target", nobody), test_format("--target %s", nobody));
  assert_mistake(test_run("run", COUNTER, "--fetch=zero", "--target", nobody, "--streams=1"),
                 "--streams has no effect");
}

static void a_timeout_ends_a_blocked_step_and_endless_ones(TR_UNUSED void **state) {
  assert_mistake(test_run("run", COUNTER, "--fetch", "forever", "--timeout", "200ms"), "--timeout 200ms");
  test_outcome_t endless = test_run("run", COUNTER, "--step", "init", "--steps", "9000000000000", "--timeout", "0.2");
  assert_int_equal(endless.status, 1);
  assert_non_null(strstr(endless.errors, "--timeout 0.2"));
}

static void a_signal_ends_a_run(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  const char *target = cluster.addresses[TEST_WORKER_0];
  test_process_t *blocked = test_spawn("run", COUNTER, "--target", target, "--init", "init", "--step", "forever");
  // The variable has a value once the run is under way.
  for (int tries = 0; test_run("run", COUNTER, "--target", target, "--fetch", "read").status; tries++) {
    assert_true(tries < 200);
  }
  test_process_signal(blocked, SIGINT);
  assert_int_equal(test_process_wait(blocked).status, 128 + SIGINT);
  assert_counts_on(target);
}

static void a_trace_needs_something_to_trace_and_a_file(TR_UNUSED void **state) {
  const char *path = test_scratch_path("trace.json");
  assert_prints(test_run("run", COUNTER, "--feed=amount=1", "--init=init", "--step=step", "--steps=5", "--fetch=read",
                         "--trace", path),
                "read = 10\n");
  assert_mistake(test_run("run", COUNTER, "--init=init", "--trace", path), "--trace needs a step or a fetch");
  assert_mistake(test_run("run", COUNTER, "--fetch=zero", "--trace=absent/x"), "--trace: absent/x: No such file");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      process_test(run_supplies_the_tasks_that_the_graph_names),
      process_test(steps_default_to_one_and_inits_run_in_order),
      process_test(a_graph_may_be_binary_and_name_no_device),
      process_test(literals_may_feed_any_tensor),
      process_test(a_saved_fetch_can_be_fed),
      process_test(variables_outlive_a_run_and_a_mistake_leaves_them_alone),
      process_test(mistakes_in_files_name_the_file),
      process_test(mistakes_in_flags_name_the_flag_or_node),
      process_test(a_timeout_ends_a_blocked_step_and_endless_ones),
      process_test(a_signal_ends_a_run),
      process_test(a_trace_needs_something_to_trace_and_a_file),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

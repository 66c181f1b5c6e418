// Limits are refused by name, and neither memory nor idle time costs more as a cluster lives on.
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/files/lock.h"
#include "tests/cluster/faults.h"
#include "tests/support/graphs.h"

static void sessions_steps_and_requests_are_limited(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  const char *master =
      start_master(&cluster, FLAGS("--max-sessions=2", "--max-steps=1", "--max-request-size=16K"), NULL);
  client_t *first = open_client(master, "");
  client_t *second = open_client(master, "");
  assert_fails(try_open(connect_client(master), ""), TR_RESOURCE_EXHAUSTED, "2 sessions open");
  assert_fails(try_step(first, test_format("%20000s", "")), TR_RESOURCE_EXHAUSTED, "over the limit of 16384");
  client_t *observer = open_client(cluster.addresses[TEST_PS_0], "");
  run_step(observer, "^fill0");
  start_step(first, "take0");
  EVENTUALLY(run_step(observer, "size0") == 0);
  assert_fails(try_step(second, "one"), TR_RESOURCE_EXHAUSTED, "1 steps in flight");
  assert_ok(close_session(first));
  assert_int_equal(run_step(second, "one"), 1);
  open_client(master, "");
}

static void a_step_past_the_memory_limit_fails_alone(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  test_cluster_start_task(&cluster, TEST_WORKER_0, FLAGS("--memory-limit=16M"));
  test_cluster_start_task(&cluster, TEST_WORKER_1, FLAGS("--memory-limit=16M"));
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0],
                                 "made = Fill(length, size0) @/job:worker/task:1\n"
                                 "received = Neg(ballast) @/job:worker/task:1\n"
                                 "small = Neg(size0) @/job:worker/task:1\n");
  assert_fails(try_step(client, "made"), TR_RESOURCE_EXHAUSTED, WORKER_1);
  assert_fails(try_step(client, "received"), TR_RESOURCE_EXHAUSTED, WORKER_1);
  assert_fails(try_step(client, "ballast"), TR_RESOURCE_EXHAUSTED, "fetching 'ballast");
  assert_int_equal(run_step(client, "small"), 0);
}

static tr_status_t open_nested_attrs(client_t *client, int depth) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GraphDef *graph = test_graph_def(&arena, "deep = NoOp()");
  Tensorflow__AttrValue *value = graph->node[0]->attr[0]->value;
  for (int level = 0; level < depth; level++) {
    const Tensorflow__NodeDef *inner = test_graph_def(&arena, "inner = NoOp()")->node[0];
    value->value_case = TR_ATTR_KIND(FUNC);
    value->func = tr_message_new(&tensorflow__name_attr_list__descriptor, &arena);
    value->func->attr = (void *)inner->attr;  // All maps of attrs are encoded alike.
    value->func->n_attr = 1;
    value = inner->attr[0]->value;
  }
  return try_open_graph(client, graph);
}

static void malformed_graphs_are_refused_with_the_nodes_name(TR_UNUSED void **state) {
  static const char *const graphs[] = {
      "bad = Neg(bad_too)\nbad_too = Neg(bad)",
      "bad = AddV2(one)",
      "bad = Neg(one) T=float",
      "bad = Neg(nowhere)",
      "bad = Neg(one:5)",
      "bad = Pack(one) N='one'",
      "bad = Exit(one)",
      "bad = Unpack(one) num=65537",
      "inside = Enter(one) frame_name='f'\nbad = AddV2(inside, one)",
      "huge = Pack(many, many, many, many) N=4\nbad = Fill(huge, one)",
  };
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  client_t *client = connect_client(cluster.addresses[TEST_PS_0]);
  for (size_t i = 0; i < TR_COUNT_OF(graphs); i++) {
    tr_status_t status = try_open(client, graphs[i]);
    assert_fails(status ? status : try_step(client, "^bad"), TR_INVALID_ARGUMENT, "bad");
  }
  const char *loops = "enter0 = Identity(one)\n";
  for (int depth = 1; depth <= 257; depth++)
    loops = test_format("%senter%d = Enter(enter%d) frame_name='%d'\n", loops, depth, depth - 1, depth);
  assert_ok(try_open(client, loops));
  assert_fails(try_step(client, "^enter257"), TR_INVALID_ARGUMENT, "256");
  assert_fails(open_nested_attrs(client, 200), TR_INVALID_ARGUMENT, "deep");
  assert_int_equal(run_step(open_client(cluster.addresses[TEST_PS_0], ""), "two"), 2);
}

static tr_status_t open_empty_nodes(client_t *client, size_t count, int64_t timeout) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__CreateSessionRequest request = TENSORFLOW__CREATE_SESSION_REQUEST__INIT;
  request.graph_def = test_graph_def(&arena, "");
  // protobuf-c writes an unknown field as it is, and so spares this process a message for each node.
  char *nodes = tr_arena_alloc(&arena, 2 * count);
  for (size_t i = 0; i < 2 * count; i++) nodes[i] = i % 2 ? '\n' : 0;
  request.graph_def->base.n_unknown_fields = 1;
  request.graph_def->base.unknown_fields =
      &(ProtobufCMessageUnknownField){1, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 2 * count - 1, (uint8_t *)nodes};
  return call_master(client, "CreateSession", &request, timeout);
}

static void rank_calls_and_nodes_are_limited(TR_UNUSED void **state) {
  static const char nodes[] =
      "def down(n:int32)\n"
      "one = Const() value=1\n"
      "less = Sub(n, one:output:0)\n"
      "rest = If(less:z:0, less:z:0) Tcond=int32 Tin=[int32] Tout=[int32] then_branch=&down else_branch=&same\n"
      "return rest:output:0=int32\n"
      "def same(n:int32)\n"
      "return n=int32\n"
      "nine_thousand = Const() value=9000\n"
      "deep = down(nine_thousand)\n"
      "too_deep = down(many)\n"
      "ones = Const() value=int32(253):1\n"
      "nearly = Reshape(one, ones)\n"
      "tall = ExpandDims(nearly, one)\n"
      "rank = Rank(tall)\n"
      "too_tall = ExpandDims(tall, one)\n";
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  client_t *client = open_client(cluster.addresses[TEST_PS_0], nodes);
  assert_fails(try_step(client, "too_deep"), TR_RESOURCE_EXHAUSTED, "more than 10000 deep");
  assert_int_equal(run_step(client, "deep"), 0);
  assert_fails(try_step(client, "too_tall"), TR_INVALID_ARGUMENT, "254");
  assert_int_equal(run_step(client, "rank"), 254);
  assert_fails(open_empty_nodes(client, TR_MAX_NODES + 1, TEST_TIMEOUT), TR_INVALID_ARGUMENT, "limit of 8388608 nodes");
}

static bool has_match(const char *pattern) {
  glob_t found;
  bool exists = glob(pattern, 0, NULL, &found) == 0;
  globfree(&found);
  return exists;
}

// Returns a client whose save holds one of ps:0's blocking streams for as long as the test holds `out_lock`.
static client_t *occupy_blocking_stream(const test_cluster_t *cluster, int number, tr_lock_set_t *out_lock) {
  const char *prefix = test_scratch_path(test_format("model%d", number));
  client_t *client = open_client(cluster->addresses[TEST_PS_0],
                                 test_format("prefix = Const() value=string:'%s'\n"
                                             "names = Const() value=string:['a']\n"
                                             "slices = Const() value=string(1)\n"
                                             "save = SaveV2(prefix, names, slices, one) dtypes=[int32]\n",
                                             prefix));
  tr_path_t index;
  assert_ok(tr_path_make(tr_str(prefix), ".index", &index));
  assert_ok(tr_lock_path(&(tr_files_t){0}, &index, out_lock));
  start_step(client, "^save");
  EVENTUALLY(has_match(test_format("%s.data*", prefix)));
  return client;
}

static void a_deadline_in_the_set_up_of_a_session_is_explained(TR_UNUSED void **state) {
  enum { BLOCKING_STREAMS = 4 };
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  tr_lock_set_t locks[BLOCKING_STREAMS];
  client_t *savers[BLOCKING_STREAMS];
  for (int i = 0; i < BLOCKING_STREAMS; i++) savers[i] = occupy_blocking_stream(&cluster, i, &locks[i]);

  client_t *client = connect_client(cluster.addresses[TEST_PS_0]);
  assert_fails(open_empty_nodes(client, 1, 3 * TR_SECOND), TR_DEADLINE_EXCEEDED,
               "waiting for the master to read, check and place the graph");

  for (int i = 0; i < BLOCKING_STREAMS; i++) {
    tr_lock_set_deinit(&locks[i]);
    assert_ok(finish_step(savers[i]));
  }
  assert_ok(try_open(client, ""));
}

// The number in a line such as "RssAnon: 512 kB" of a status file in /proc, or zero if the file has gone.
static long read_status_field(const char *path, const char *field) {
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  long value = 0;
  for (char line[256]; !value && fgets(line, sizeof line, file);) {
    if (strncmp(line, field, strlen(field)) == 0) value = strtol(line + strlen(field), NULL, 10);
  }
  fclose(file);
  return value;
}

// What the process holds apart from its code.
static long anonymous_kilobytes(const test_process_t *process) {
  long size = read_status_field(test_format("/proc/%d/status", test_process_id(process)), "RssAnon:");
  assert_true(size > 0);
  return size;
}

// Each session has five steps that fail and one that times out.
static void churn(client_t *client, int sessions) {
  for (int session = 0; session < sessions; session++) {
    assert_ok(try_open(client, "broken = FloorDiv(one, size1) @/job:ps/task:1\nvictim = AddV2(broken, wait)"));
    for (int i = 0; i < 5; i++) assert_int_equal(code_of(try_step(client, "victim")), TR_INVALID_ARGUMENT);
    assert_int_equal(code_of(try_step(client, "wait", 3 * TR_MILLISECOND)), TR_DEADLINE_EXCEEDED);
    assert_ok(close_session(client));
  }
}

static void memory_stays_flat_over_many_sessions_and_failures(TR_UNUSED void **state) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  skip();  // A sanitizer keeps records of freed memory.
#endif
  test_cluster_t cluster = test_cluster_start(FLAGS("--streams=2"));
  client_t *client = connect_client(cluster.addresses[TEST_WORKER_0]);
  churn(client, 20);
  long before[TEST_TASK_COUNT];
  for (int task = 0; task < TEST_TASK_COUNT; task++) before[task] = anonymous_kilobytes(cluster.tasks[task]);
  churn(client, 500);
  for (int task = 0; task < TEST_TASK_COUNT; task++) {
    long after = anonymous_kilobytes(cluster.tasks[task]);
    print_message("task %d went from %ld to %ld KiB\n", task, before[task], after);
    assert_true(after - before[task] <= 4 << 10);
  }
}

static int64_t processor_time(const test_cluster_t *cluster) {
  int64_t total = 0;
  for (int task = 0; task < TEST_TASK_COUNT; task++) {
    clockid_t clock;
    assert_int_equal(clock_getcpuclockid(test_process_id(cluster->tasks[task]), &clock), 0);
    total += tr_read_clock(clock);
  }
  return total;
}

// How often the threads of all tasks have gone to sleep.
static long sleep_count(const test_cluster_t *cluster) {
  long total = 0;
  for (int task = 0; task < TEST_TASK_COUNT; task++) {
    glob_t threads;
    assert_int_equal(
        glob(test_format("/proc/%d/task/*/status", test_process_id(cluster->tasks[task])), 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++)
      total += read_status_field(threads.gl_pathv[i], "voluntary_ctxt_switches:");
    globfree(&threads);
  }
  return total;
}

// One thread that spins would use the whole two seconds, and one that woke every millisecond would sleep 2,000 times.
static void tasks_neither_spin_nor_poll_while_a_step_waits(TR_UNUSED void **state) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  skip();  // The sanitizer's own work would count.
#endif
  test_cluster_t cluster = test_cluster_start(NULL);
  client_t *client = open_client(cluster.addresses[TEST_WORKER_0], "");
  run_step(client, "sum");
  int64_t used = -processor_time(&cluster);
  long sleeps = -sleep_count(&cluster);
  assert_int_equal(code_of(try_step(client, "wait", 2 * TR_SECOND)), TR_DEADLINE_EXCEEDED);
  used += processor_time(&cluster);
  sleeps += sleep_count(&cluster);
  print_message("four tasks used %.1f ms and slept %ld times\n", (double)used / TR_MILLISECOND, sleeps);
  assert_in_range(used, 1, 2 * TR_SECOND / 10);
  assert_in_range(sleeps, 1, 500);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      fault_test(sessions_steps_and_requests_are_limited),
      fault_test(a_step_past_the_memory_limit_fails_alone),
      fault_test(malformed_graphs_are_refused_with_the_nodes_name),
      fault_test(rank_calls_and_nodes_are_limited),
      fault_test(a_deadline_in_the_set_up_of_a_session_is_explained),
      fault_test(memory_stays_flat_over_many_sessions_and_failures),
      fault_test(tasks_neither_spin_nor_poll_while_a_step_waits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

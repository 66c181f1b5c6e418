// A master, a link and two workers in this process, where any allocation can be made to fail and none may be left over.
#include "server/server.h"
#include "tests/cluster/faults.h"

// A loop across both tasks, and then a tensor that is large enough to travel in chunks.
static const char nodes[] =
    "def twice(x:int32)\n"
    "sum = AddV2(x, x)\n"
    "return sum:z:0=int32\n"
    "def is_small(x:int32)\n"
    "limit = Const() value=4 @/job:worker/task:0\n"
    "less = Less(x, limit:output:0) @/job:worker/task:0\n"
    "return less:z:0=bool\n"
    "empty = QueueSizeV2(own_queue) @/job:ps/task:0\n"
    "start = AddV2(empty, one) @/job:ps/task:0\n"
    "four = While(start) T=[int32] cond=&is_small body=&twice @/job:ps/task:0\n"
    "sides = Const() value=int32:[200,100] @/job:ps/task:0\n"
    "block = Fill(sides, four) @/job:ps/task:0\n"
    "axes = Const() value=int32:[0,1] @/job:worker/task:0\n"
    "total = Sum(block, axes) @/job:worker/task:0\n";
enum { TOTAL = 4 * 200 * 100 };

typedef struct {
  tr_server_t *ps;
  tr_server_t *worker;
  client_t *client;
} scene_t;

static tr_server_t *create_server(void) {
  tr_server_t *server;
  assert_ok(tr_server_create(&(tr_server_options_t){"127.0.0.1:0", .device.stream_count = 1}, &server));
  return server;
}

static int set_up(void **state) {
  static scene_t scene;
  test_track_allocations(state);
  scene = (scene_t){create_server(), create_server(), NULL};
  const char *master = test_format("127.0.0.1:%d", tr_server_port(scene.worker));
  const char *spec = test_format("ps=127.0.0.1:%d,%s;worker=%s,%s", tr_server_port(scene.ps), test_free_address(),
                                 master, test_free_address());
  assert_ok(tr_server_start(scene.ps, spec, "ps:0"));
  assert_ok(tr_server_start(scene.worker, spec, "worker:0"));
  scene.client = open_client(master, nodes);
  *state = &scene;
  return 0;
}

static int tear_down(void **state) {
  const scene_t *scene = *state;
  test_fail_allocation_after(-1);
  tr_server_destroy(scene->worker);
  tr_server_destroy(scene->ps);
  return clean_up_faults(state) + test_check_for_leaks(state);
}

// A link that has no memory for a message breaks. A task that had none for a step's first tensor refuses its start.
static bool is_fitting(tr_code_t code) {
  return code == TR_RESOURCE_EXHAUSTED || code == TR_UNAVAILABLE || code == TR_ABORTED;
}

// Returns whether the step came to an allocation with that number.
static bool run_with_failure(const client_t *client, long number) {
  int32_t total = 0;
  test_fail_allocation_after(number);
  tr_status_t status = try_step(client, "total", .out_value = &total);
  bool has_failed = test_allocation_has_failed();
  test_fail_allocation_after(-1);
  if (status && !is_fitting(tr_status_code(status))) fail_msg("allocation %ld: %s", number, tr_status_message(status));
  if (!status) assert_int_equal(total, TOTAL);
  tr_status_free(status);
  EVENTUALLY(code_of(try_step(client, "total", .out_value = &total)) == TR_CODE_OK);
  assert_int_equal(total, TOTAL);
  return has_failed;
}

static void any_allocation_of_a_step_may_fail(void **state) {
  const scene_t *scene = *state;
  assert_int_equal(run_step(scene->client, "total"), TOTAL);
  long count = 0;
  while (run_with_failure(scene->client, count)) count++;
  print_message("a step made %ld allocations\n", count);
  assert_true(count > 10);
}

// It also prunes, partitions, registers and compiles.
static void any_allocation_of_a_sessions_first_step_may_fail(void **state) {
  const scene_t *scene = *state;
  long count = 0;
  for (; run_with_failure(scene->client, count); count++) {
    assert_ok(close_session(scene->client));
    assert_ok(try_open(scene->client, nodes));
  }
  print_message("a first step made %ld allocations\n", count);
  assert_true(count > 50);
}

#define OF_INT32 " output_types=[int32] output_shapes=[()]\n"

// The teardown finds what stays. `own` is private to a function that runs as a child, and its dataset has a function.
static void an_iterator_in_a_function_goes_with_its_session(void **state) {
  static const char nested_iterators[] =
      "def same(x:int32)\n"
      "return x=int32\n"
      "def source()\n"
      "seven = Const() value=int32:[7,8]\n"
      "set = TensorSliceDataset(seven:output:0) Toutput_types=[int32] output_shapes=[()]\n"
      "mapped = MapDataset(set:handle:0) f=&same Targuments=[]" OF_INT32
      "return mapped:handle:0=variant\n"
      "def pull(i:int32,x:int32)\n"
      "own = OneShotIterator() dataset_factory=&source" OF_INT32 "next = IteratorGetNext(own:handle:0)" OF_INT32
      "return next:components:0=int32\n"
      "pulled = For(one, two, one, one) T=[int32] body=&pull @/job:ps/task:0\n";
  const scene_t *scene = *state;
  assert_ok(try_open(scene->client, nested_iterators));
  assert_int_equal(run_step(scene->client, "pulled"), 7);
  assert_int_equal(run_step(scene->client, "pulled"), 8);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(any_allocation_of_a_step_may_fail, set_up, tear_down),
      cmocka_unit_test_setup_teardown(any_allocation_of_a_sessions_first_step_may_fail, set_up, tear_down),
      cmocka_unit_test_setup_teardown(an_iterator_in_a_function_goes_with_its_session, set_up, tear_down),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

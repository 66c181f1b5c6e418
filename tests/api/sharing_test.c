// Arrays that cross between a program and its embedded tasks without a copy, and waits that the program interrupts.
#include <fenv.h>

#include "api/array.h"
#include "tests/api/checks.h"
#include "tests/api/scene.h"

enum { COUNT = 1000 };

static scene_t open_scene(const char *option) {
  scene_t scene = {new_graph(), NULL, NULL};
  ADD(scene.graph, "x", "Placeholder", NULL, L("dtype=float", "shape=[?]"));
  ADD(scene.graph, "negated", "Neg", L("x"), NULL);
  ADD(scene.graph, "size", "Size", L("x"), NULL);
  ADD(scene.graph, "same", "Identity", L("x"), NULL);
  ADD(scene.graph, "v", "VarHandleOp", NULL, L("dtype=float", "shape=[?]"));
  ADD(scene.graph, "assign", "AssignVariableOp", L("v", "x"), NULL);
  ADD(scene.graph, "read", "ReadVariableOp", L("v"), L("dtype=float"));
  ADD(scene.graph, "queue", "FIFOQueueV2", NULL, L("component_types=[float]"));
  ADD(scene.graph, "enqueue", "QueueEnqueueV2", L("queue", "x"), NULL);
  ADD(scene.graph, "dequeue", "QueueDequeueV2", L("queue"), L("component_types=[float]"));
  assert_ok(tryst_embed(scene.graph, L(option), &scene.client));
  assert_ok(tryst_session_open(scene.client, scene.graph, NULL, TIMEOUT_MS, &scene.session));
  return scene;
}

// Feeds `x` unless it is NULL. Fetches `name`, or runs it as a target if `out_value` is NULL.
static tr_status_t run(const scene_t *scene, tryst_array_t *x, const char *name, tryst_array_t **out_value) {
  TR_AUTO(step) *step = NULL;
  TR_TRY(tryst_step_prepare(scene->session, x ? L("x") : NULL, out_value ? L(name) : NULL, out_value ? NULL : L(name),
                            NULL, TIMEOUT_MS, &step));
  return tryst_step_run(step, &x, TIMEOUT_MS, out_value);
}

static float first_of(const scene_t *scene, tryst_array_t *x, const char *name) {
  TR_AUTO(array) *value = NULL;
  assert_ok(run(scene, x, name, &value));
  float *elements = tryst_array_elements(value);
  float first = elements[0];
  elements[0] = -100;  // A fetch belongs to the program.
  return first;
}

static void count_release(void *count) { ++*(int *)count; }

static tryst_array_t *wrap(const float *elements, int64_t count, int *release_count) {
  tryst_array_t *array;
  assert_ok(tryst_array_wrap(TRYST_DTYPE_FLOAT, 1, &count, elements, release_count ? count_release : NULL,
                             release_count, &array));
  return array;
}

static void wrapped_elements_are_read_in_place_and_never_written(TR_UNUSED void **state) {
  float elements[COUNT] = {1};
  int release_count = 0;
  {
    AUTO_SCENE scene = open_scene(NULL);
    TR_AUTO(array) *x = wrap(elements, COUNT, &release_count);
    assert_ptr_equal(tryst_array_elements(x), elements);
    assert_true(first_of(&scene, x, "negated") == -1);
    assert_true(first_of(&scene, x, "same") == 1);
    assert_true(elements[0] == 1);
    elements[0] = 2;
    assert_true(first_of(&scene, x, "negated") == -2);
    assert_int_equal(release_count, 0);
  }
  assert_int_equal(release_count, 1);
}

static void a_feed_takes_none_of_the_task_s_memory(TR_UNUSED void **state) {
  static const float elements[1 << 20];
  AUTO_SCENE scene = open_scene("memory-limit=1M");
  TR_AUTO(array) *x = wrap(elements, TR_COUNT_OF(elements), NULL);
  tryst_array_t *size;
  assert_ok(run(&scene, x, "size", &size));
  assert_array(size, "1048576");
}

static void state_does_not_change_with_a_feed_or_a_fetch(TR_UNUSED void **state) {
  AUTO_SCENE scene = open_scene(NULL);
  float elements[COUNT] = {1};
  TR_AUTO(array) *x = wrap(elements, COUNT, NULL);
  assert_ok(run(&scene, x, "assign", NULL));
  assert_ok(run(&scene, x, "enqueue", NULL));
  elements[0] = 2;
  assert_true(first_of(&scene, NULL, "read") == 1);
  assert_true(first_of(&scene, NULL, "read") == 1);
  assert_true(first_of(&scene, NULL, "dequeue") == 1);
}

static void memory_that_is_still_shared_is_released_later(TR_UNUSED void **state) {
  float elements[COUNT] = {0};
  int release_count = 0;
  tryst_array_t *x = wrap(elements, COUNT, &release_count);
  tr_tensor_t straggler;
  tr_tensor_share(&x->tensor, &straggler);
  tryst_array_destroy(x);
  assert_false(tr_tensor_is_writable(&straggler));
  tr_tensor_release(&straggler);
  assert_int_equal(release_count, 0);
  tryst_array_destroy(array_of(TRYST_DTYPE_INT32, "0"));
  assert_int_equal(release_count, 1);
}

static void elements_that_kernels_cannot_read_are_copied(TR_UNUSED void **state) {
  _Alignas(8) uint8_t bytes[64] = {2};
  TR_AUTO(array) *bools = NULL;
  TR_AUTO(array) *misaligned = NULL;
  assert_ok(tryst_array_wrap(TRYST_DTYPE_BOOL, 1, (int64_t[]){64}, bytes, NULL, NULL, &bools));
  assert_ok(tryst_array_wrap(TRYST_DTYPE_INT32, 1, (int64_t[]){8}, bytes + 1, NULL, NULL, &misaligned));
  assert_int_equal(*(uint8_t *)tryst_array_elements(bools), 1);
  assert_int_equal(bytes[0], 2);
  assert_int_equal((uintptr_t)tryst_array_elements(misaligned) % 4, 0);
}

static void a_failed_wrap_releases_nothing(TR_UNUSED void **state) {
  int release_count = 0;
  tryst_array_t *array;
  assert_fails(tryst_array_wrap(TRYST_DTYPE_STRING, 0, NULL, "", count_release, &release_count, &array),
               TR_INVALID_ARGUMENT, "dtype string");
  assert_fails(tryst_array_wrap(TRYST_DTYPE_INT8, 1, (int64_t[]){3}, NULL, count_release, &release_count, &array),
               TR_INVALID_ARGUMENT, "missing");
  assert_int_equal(release_count, 0);
}

static void a_feed_is_fitted_to_its_tensor(TR_UNUSED void **state) {
  AUTO_SCENE scene = open_scene(NULL);
  tryst_array_t *x = array_of(TRYST_DTYPE_DOUBLE, "[0.5, 2]");
  assert_ok(tryst_graph_fit_feed(scene.graph, "x", x));
  assert_int_equal(tryst_array_dtype(x), TRYST_DTYPE_FLOAT);
  assert_array(x, "[0.5, 2]");
  TR_AUTO(array) *huge = array_of(TRYST_DTYPE_DOUBLE, "[0, 1e300]");
  assert_fails(tryst_graph_fit_feed(scene.graph, "x", huge), TR_INVALID_ARGUMENT, "element 1");
  TR_AUTO(array) *scalar = array_of(TRYST_DTYPE_FLOAT, "0");
  assert_fails(tryst_graph_fit_feed(scene.graph, "x", scalar), TR_INVALID_ARGUMENT, "the graph wants [?]");
}

static void a_step_leaves_the_thread_s_arithmetic_as_it_was(TR_UNUSED void **state) {
  AUTO_SCENE scene = open_scene(NULL);
  TR_AUTO(array) *x = array_of(TRYST_DTYPE_FLOAT, "[1]");
  fesetround(FE_UPWARD);
  first_of(&scene, x, "negated");
  int rounding = fegetround();
  fesetround(FE_TONEAREST);
  assert_int_equal(rounding, FE_UPWARD);
  volatile float denormal = 1e-40F;
  assert_true(denormal * 2 > 0);
}

static bool stop_at_second_check(void *count) { return ++*(int *)count >= 2; }

static void an_interrupted_step_ends_and_takes_nothing(TR_UNUSED void **state) {
  AUTO_SCENE scene = open_scene(NULL);
  TR_AUTO(step) *dequeue = NULL;
  assert_ok(tryst_step_prepare(scene.session, NULL, NULL, L("dequeue"), NULL, TIMEOUT_MS, &dequeue));
  tryst_set_interrupt_check(stop_at_second_check, &(int){0});
  tr_status_t status = tryst_step_run(dequeue, NULL, TIMEOUT_MS, NULL);
  tryst_set_interrupt_check(NULL, NULL);
  assert_fails(status, TR_CANCELLED, "interrupted");
  TR_AUTO(array) *x = array_of(TRYST_DTYPE_FLOAT, "[7]");
  assert_ok(run(&scene, x, "enqueue", NULL));
  assert_true(first_of(&scene, NULL, "dequeue") == 7);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      process_test(wrapped_elements_are_read_in_place_and_never_written),
      process_test(a_feed_takes_none_of_the_task_s_memory),
      process_test(state_does_not_change_with_a_feed_or_a_fetch),
      process_test(memory_that_is_still_shared_is_released_later),
      process_test(elements_that_kernels_cannot_read_are_copied),
      process_test(a_failed_wrap_releases_nothing),
      process_test(a_feed_is_fitted_to_its_tensor),
      process_test(a_step_leaves_the_thread_s_arithmetic_as_it_was),
      process_test(an_interrupted_step_ends_and_takes_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

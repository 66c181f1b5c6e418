// Arrays, and graphs that a program builds.
#include "tests/api/checks.h"

static tryst_array_t *evaluate(const tryst_graph_t *graph, const char *tensor) {
  TR_AUTO(client) *client = NULL;
  TR_AUTO(session) *session = NULL;
  TR_AUTO(step) *step = NULL;
  tryst_array_t *value;
  assert_ok(tryst_embed(graph, L("streams=1"), &client));
  assert_ok(tryst_session_open(client, graph, NULL, TIMEOUT_MS, &session));
  assert_ok(tryst_step_prepare(session, NULL, L(tensor), NULL, NULL, TIMEOUT_MS, &step));
  assert_ok(tryst_step_run(step, NULL, TIMEOUT_MS, &value));
  return value;
}

static void arrays_hold_numbers_and_strings(TR_UNUSED void **state) {
  tryst_array_t *array;
  assert_ok(tryst_array_create(TRYST_DTYPE_INT16, 2, (int64_t[]){2, 3}, (int16_t[]){1, 2, 3, 4, 5, 6}, &array));
  assert_int_equal(tryst_array_dtype(array), TRYST_DTYPE_INT16);
  assert_int_equal(tryst_array_rank(array), 2);
  assert_int_equal(tryst_array_dims(array)[1], 3);
  assert_int_equal(tryst_array_count(array), 6);
  assert_null(tryst_array_string(array, 0, NULL));
  ((int16_t *)tryst_array_elements(array))[5] = -6;
  assert_array(array, "[[1, 2, 3], [4, 5, -6]]");

  assert_ok(tryst_array_create(TRYST_DTYPE_STRING, 1, (int64_t[]){2}, NULL, &array));
  assert_ok(tryst_array_set_string(array, 1, "a\0b", 3));
  assert_fails(tryst_array_set_string(array, 2, "", 0), TR_INVALID_ARGUMENT, "string[2] array has no string 2");
  size_t size;
  assert_memory_equal(tryst_array_string(array, 1, &size), "a\0b", 4);
  assert_int_equal(size, 3);
  assert_null(tryst_array_elements(array));
  assert_array(array, "[\"\", \"a\\x00b\"]");

  assert_fails(tryst_array_create(TRYST_DTYPE_FLOAT, 1, (int64_t[]){-1}, NULL, &array), TR_INVALID_ARGUMENT, "");
  assert_fails(tryst_array_create(TRYST_DTYPE_FLOAT, 1, NULL, NULL, &array), TR_INVALID_ARGUMENT, "dimensions");
  assert_fails(tryst_array_create(TRYST_DTYPE_RESOURCE, 0, NULL, NULL, &array), TR_INVALID_ARGUMENT, "resource");
  assert_null(array);
}

static void attrs_follow_from_inputs_or_are_read_from_text(TR_UNUSED void **state) {
  TR_AUTO(graph) *graph = new_graph();
  TR_AUTO(array) *image = array_of(TRYST_DTYPE_DOUBLE, "[[[[1], [5], [2]]]]");
  assert_ok(tryst_graph_add_constant(graph, "image", image, "/job:ps/task:1"));
  ADD(graph, "axis", "Const", NULL, L("value=2", "dtype=int32"));
  ADD(graph, "both", "ConcatV2", L("image", "^axis", "image", "axis"), NULL);
  ADD(graph, "pool", "MaxPool", L("both"), L("ksize=[1, 1, 2, 1]", "strides=[1,1,2,1]", "padding=VALID"));
  ADD(graph, "checked", "EnsureShape", L("pool"), L("shape=[1, ?, 3, -1]"));
  ADD(graph, "pair", "IdentityN", L("axis", "checked"), NULL);
  ADD(graph, "buckets", "Bucketize", L("pair:1"), L("boundaries=[1.5, 2.5]"));
  ADD(graph, "flat", "Squeeze", L("buckets"), L("squeeze_dims=[]"));
  ADD(graph, "text", "StringFormat", L("flat", "axis"), L("template=<%s, %s>"));
  ADD(graph, "queue", "FIFOQueueV2", NULL, L("component_types=[float, string]", "shapes=[[2], []]"));
  assert_array(evaluate(graph, "text"), "\"<[2 1 2], 2>\"");
}

static void a_mistake_is_refused_at_once_and_leaves_no_node(TR_UNUSED void **state) {
  TR_AUTO(graph) *graph = new_graph();
  ADD(graph, "f", "Const", NULL, L("dtype=float", "value=1"));
  ADD(graph, "i", "Const", NULL, L("dtype=int32", "value=1"));
  static const struct {
    const char *op;
    const char *inputs[4];
    const char *attrs[3];
    const char *message;
  } mistakes[] = {
      {"AddV2", {"f", "i"}, {0}, "node 'x' (AddV2): input 1 must be float, but is int32"},
      {"AddV2", {"f"}, {0}, "input 'y' is missing"},
      {"AddV2", {"f", "f", "f"}, {0}, "it has 3 inputs but needs 2"},
      {"Neg", {"f:1"}, {0}, "no tensor 'f:1'"},
      {"Cast", {"f"}, {0}, "attr 'DstT' is missing"},
      {"Cast", {"f"}, {"DstT=float32"}, "'float32' is no dtype"},
      {"Cast", {"f"}, {"to=int32"}, "there is no attr 'to'"},
      {"Cast", {"f"}, {"DstT"}, "NAME=VALUE"},
      {"Cast", {"f"}, {"DstT=half", "DstT=half"}, "twice"},
      {"Squeeze", {"f"}, {"squeeze_dims=[1"}, "attr 'squeeze_dims': expected"},
      {"LeakyRelu", {"f"}, {"alpha=1 2"}, "expected the end"},
      {"Const", {0}, {"value=1"}, "needs the attr 'dtype'"},
  };
  for (size_t i = 0; i < TR_COUNT_OF(mistakes); i++) {
    assert_fails(tryst_graph_add(graph, "x", mistakes[i].op, mistakes[i].inputs, mistakes[i].attrs, NULL),
                 TR_INVALID_ARGUMENT, mistakes[i].message);
  }
  assert_fails(tryst_graph_add(graph, "x", "Ad", NULL, NULL, NULL), TR_NOT_FOUND, "(Ad): there is no op");
  assert_fails(tryst_graph_add(graph, "x", "Neg", L("g"), NULL, NULL), TR_NOT_FOUND, "no node 'g'");
  assert_fails(tryst_graph_add(graph, "x", "NoOp", NULL, NULL, "ps"), TR_INVALID_ARGUMENT, "'ps'");
  assert_fails(tryst_graph_add(graph, "f", "NoOp", NULL, NULL, NULL), TR_ALREADY_EXISTS, "node 'f'");
  ADD(graph, "x", "Neg", L("f"), NULL);
  assert_array(evaluate(graph, "x"), "-1");
}

static void add_unary_function(tryst_graph_t *graph, const char *name, const char *op, const char *operand) {
  TR_AUTO(graph) *body = new_graph();
  ADD(body, "X", "Placeholder", NULL, L("dtype=int32"));
  ADD(body, "operand", "Const", NULL, L("dtype=int32", operand));
  ADD(body, "y", op, L("X", "operand"), NULL);
  assert_ok(tryst_graph_add_function(graph, name, body, L("X"), L("y")));
  assert_fails(tryst_graph_add_function(graph, name, body, L("X"), L("X")), TR_ALREADY_EXISTS, name);
  assert_fails(tryst_graph_add_function(graph, "f", body, NULL, L("y")), TR_INVALID_ARGUMENT, "placeholder 'X'");
}

static void functions_make_loops_and_survive_a_file(TR_UNUSED void **state) {
  TR_AUTO(graph) *graph = new_graph();
  add_unary_function(graph, "is_small", "Less", "value=100");
  add_unary_function(graph, "triple", "Mul", "value=3");
  ADD(graph, "one", "Const", NULL, L("dtype=int32", "value=1"));
  ADD(graph, "loop", "While", L("one"), L("cond=is_small", "body=triple"));
  ADD(graph, "more", "triple", L("loop"), NULL);
  assert_ok(tryst_graph_save(graph, test_scratch_path("loop.pb")));
  TR_AUTO(graph) *loaded = NULL;
  assert_ok(tryst_graph_load(test_scratch_path("loop.pb"), NULL, &loaded));
  ADD(loaded, "most", "triple", L("more"), NULL);
  assert_array(evaluate(loaded, "most"), "2187");
}

static tr_status_t build_and_describe(void) {
  static const char text[] = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }";
  TR_AUTO(graph) *graph = NULL;
  TR_AUTO(array) *feed = NULL;
  TR_AUTO_FREE char *description = NULL;
  TR_TRY(tryst_graph_parse(text, sizeof text - 1, NULL, &graph));
  TR_TRY(tryst_graph_read_feed(graph, "x", "[1, 2, 3, 4, 5]", &feed));
  TR_TRY(tryst_graph_add_constant(graph, "c", feed, "/job:ps"));
  TR_TRY(tryst_graph_add(graph, "y", "AddN", L("x", "c"), NULL, NULL));
  TR_TRY(tryst_graph_add_function(graph, "f", graph, L("x"), L("y")));
  return tryst_graph_describe(graph, L("dot", "cluster=ps=a:1;worker=b:1"), &description);
}

static void any_allocation_may_fail(TR_UNUSED void **state) {
  for (long count = 0;; count++) {
    test_fail_allocation_after(count);
    tr_status_t status = build_and_describe();
    bool has_failed = test_allocation_has_failed();
    test_fail_allocation_after(-1);
    if (status) assert_fails(status, TR_RESOURCE_EXHAUSTED, "out of memory");
    if (!has_failed) return;
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(arrays_hold_numbers_and_strings),
      leak_checked_test(attrs_follow_from_inputs_or_are_read_from_text),
      leak_checked_test(a_mistake_is_refused_at_once_and_leaves_no_node),
      process_test(functions_make_loops_and_survive_a_file),
      leak_checked_test(any_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

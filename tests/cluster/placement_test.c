// A random graph of nested loops and conditionals gives the same result wherever its nodes are placed.
//
// One walk over a seeded stream both writes the graph and works out its value. A loop's body is written once, and
// then walked again silently for each iteration.
#include <stdio.h>

#include "api/api.h"
#include "base/buf.h"
#include "base/clock.h"
#include "tests/support/graphs.h"
#include "tests/support/process.h"

enum { GRAPHS = 25, PLACEMENTS = 4, MAX_DEPTH = 3, STATEMENTS = 4, MAX_TRIPS = 4 };

typedef struct {
  int node;
  int port;
  int32_t value;
} value_t;

typedef struct {
  tr_buf_t *text;  // NULL for a silent walk.
  uint64_t structure_seed;
  uint64_t placement_seed;  // Zero puts everything on one task.
  int node_count;
} walk_t;

#define IN(value) (value).node, (value).port

// Writes a node under a number that is already taken. `format` gives all that follows its name.
TR_PRINTF(3, 4) static void define(walk_t *walk, int node, const char *format, ...) {
  static const char *const devices[] = {"/job:ps/task:0", "/job:ps/task:1", "/job:worker/task:0", "/job:worker/task:1"};
  if (!walk->text) return;
  char line[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  uint32_t device = walk->placement_seed ? test_random(&walk->placement_seed, TR_COUNT_OF(devices)) : 0;
  tr_buf_printf(walk->text, "n%d = %s @%s\n", node, line, devices[device]);
}

static value_t fresh(walk_t *walk, int32_t value) { return (value_t){walk->node_count++, 0, value}; }

static value_t on_port(value_t value, int port) { return (value_t){value.node, port, value.value}; }

static value_t apply(walk_t *walk, const char *op, value_t a, value_t b, int32_t result_value) {
  value_t result = fresh(walk, result_value);
  define(walk, result.node, "%s(n%d:%d, n%d:%d)", op, IN(a), IN(b));
  return result;
}

// It is live exactly when `pivot`, which is no Switch, is.
static value_t constant(walk_t *walk, int32_t number, value_t pivot) {
  value_t result = fresh(walk, number);
  define(walk, result.node, "Const(^n%d) value=%d", pivot.node, number);
  return result;
}

static value_t relay(walk_t *walk, const char *op, value_t input) {
  value_t result = fresh(walk, input.value);
  define(walk, result.node, "%s(n%d:%d)", op, IN(input));
  return result;
}

static value_t block(walk_t *walk, value_t a, value_t b, int depth);

static value_t conditional(walk_t *walk, value_t a, value_t b, int depth) {
  value_t predicate = apply(walk, "Less", a, b, a.value < b.value);
  value_t fork_a = apply(walk, "Switch", a, predicate, a.value);
  value_t fork_b = apply(walk, "Switch", b, predicate, b.value);
  value_t results[2];
  for (int port = 0; port < 2; port++) {
    value_t first = relay(walk, "Identity", on_port(fork_a, port));
    results[port] = block(walk, first, relay(walk, "Identity", on_port(fork_b, port)), depth + 1);
  }
  value_t merged = fresh(walk, results[predicate.value].value);
  define(walk, merged.node, "Merge(n%d:%d, n%d:%d) N=2", IN(results[0]), IN(results[1]));
  return merged;
}

static value_t enter(walk_t *walk, value_t input, const char *attrs, bool is_constant) {
  value_t result = fresh(walk, input.value);
  define(walk, result.node, "Enter(n%d:%d) %s is_constant=%s", IN(input), attrs, is_constant ? "true" : "false");
  return result;
}

// Returns the Merge, and takes the number after it for the NextIteration.
static value_t loop_variable(walk_t *walk, value_t initial, const char *attrs) {
  value_t entered = enter(walk, initial, attrs, false);
  value_t merge = fresh(walk, initial.value);
  define(walk, merge.node, "Merge(n%d, n%d) N=2", entered.node, walk->node_count++);
  return merge;
}

static value_t loop(walk_t *walk, value_t a, value_t b, int depth) {
  char attrs[64];
  snprintf(attrs, sizeof attrs, "frame_name='f%d' parallel_iterations=%u", walk->node_count,
           1 + test_random(&walk->structure_seed, 3));
  value_t trips = apply(walk, "FloorMod", b, constant(walk, MAX_TRIPS, a), b.value & (MAX_TRIPS - 1));
  value_t left = loop_variable(walk, trips, attrs);
  value_t carried = loop_variable(walk, a, attrs);
  value_t invariant = enter(walk, b, attrs, true);
  value_t goes_on = relay(walk, "LoopCond", apply(walk, "Less", constant(walk, 0, left), left, 0));
  value_t pivot = relay(walk, "Identity", on_port(apply(walk, "Switch", left, goes_on, 0), 1));
  define(walk, left.node + 1, "NextIteration(n%d)", apply(walk, "Sub", pivot, constant(walk, 1, pivot), 0).node);
  value_t fork = apply(walk, "Switch", carried, goes_on, a.value);
  value_t mixed = apply(walk, "BitwiseXor", invariant, pivot, 0);
  value_t in_body = relay(walk, "Identity", on_port(fork, 1));

  walk_t silent = {.structure_seed = walk->structure_seed};
  define(walk, carried.node + 1, "NextIteration(n%d:%d)", block(walk, in_body, mixed, depth + 1).node, 0);
  for (int32_t remaining = trips.value; remaining > 0; remaining--) {
    walk_t iteration = silent;
    fork.value = block(&iteration, fork, (value_t){.value = b.value ^ remaining}, depth + 1).value;
  }
  return relay(walk, "Exit", fork);
}

static value_t statement(walk_t *walk, value_t a, value_t b, int depth) {
  switch (test_random(&walk->structure_seed, depth < MAX_DEPTH ? 5 : 3)) {
    case 0: return apply(walk, "AddV2", a, b, (int32_t)((uint32_t)a.value + (uint32_t)b.value));
    case 1: return apply(walk, "BitwiseXor", a, b, a.value ^ b.value);
    case 2: {
      value_t factor = constant(walk, 3 + 2 * (int32_t)test_random(&walk->structure_seed, 1000), b);
      return apply(walk, "Mul", a, factor, (int32_t)((uint32_t)a.value * (uint32_t)factor.value));
    }
    case 3: return conditional(walk, a, b, depth);
    default: return loop(walk, a, b, depth);
  }
}

static value_t block(walk_t *walk, value_t a, value_t b, int depth) {
  for (int i = 0; i < STATEMENTS - depth; i++) {
    value_t next = statement(walk, a, b, depth);
    b = a;
    a = next;
  }
  return a;
}

static tryst_graph_t *parse_graph(const char *text) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(test_graph_def(&arena, text), &bytes);
  tryst_graph_t *graph;
  assert_ok(tryst_graph_parse(bytes.data, bytes.size, NULL, &graph));
  return graph;
}

static void check_graph(const char *target, uint64_t structure_seed, uint64_t placement_seed) {
  enum { TIMEOUT_MS = 60000 };
  TR_AUTO_BUF text = {0};
  TR_AUTO(client) *client = NULL;
  TR_AUTO(graph) *graph = NULL;
  TR_AUTO(session) *session = NULL;
  TR_AUTO(step) *step = NULL;
  assert_ok(tryst_connect(target, NULL, &client));
  for (int32_t x = 5; x < 9; x++) {
    walk_t walk = {session ? NULL : &text, structure_seed, placement_seed, 0};
    value_t input = fresh(&walk, x);
    define(&walk, input.node, "Placeholder() dtype=int32");
    value_t result = block(&walk, input, constant(&walk, 7, input), 0);
    if (!session) {
      graph = parse_graph(text.data);
      assert_ok(tryst_session_open(client, graph, NULL, TIMEOUT_MS, &session));
      assert_ok(tryst_step_prepare(session, TRYST_LIST("n0"), TRYST_LIST(test_format("n%d", result.node)), NULL, NULL,
                                   TIMEOUT_MS, &step));
    }
    TR_AUTO(array) *feed = NULL;
    TR_AUTO(array) *fetch = NULL;
    assert_ok(tryst_array_create(TRYST_DTYPE_INT32, 0, NULL, &x, &feed));
    assert_ok(tryst_step_run(step, &feed, TIMEOUT_MS, &fetch));
    if (*(int32_t *)tryst_array_elements(fetch) != result.value)
      fail_msg("x = %d should give %d in\n%s", x, result.value, text.data);
  }
}

static void check_graphs(uint64_t first_seed, const char *const *flags) {
  test_cluster_t cluster = test_cluster_start(flags);
  for (uint64_t seed = first_seed; seed < first_seed + GRAPHS; seed++) {
    for (uint64_t placement = 0; placement <= PLACEMENTS; placement++) {
      check_graph(cluster.addresses[TEST_WORKER_0], seed * 7919, placement * (seed + 1));
    }
  }
}

static void placement_does_not_matter_under_the_normal_policy(TR_UNUSED void **state) {
  check_graphs(0, (const char *[]){"--executor", "normal", NULL});
}

static void placement_does_not_matter_inline_on_one_stream(TR_UNUSED void **state) {
  check_graphs(100, (const char *[]){"--executor", "inline", "--streams", "1", NULL});
}

static void placement_does_not_matter_when_every_node_may_leave_in_a_batch(TR_UNUSED void **state) {
  check_graphs(200, (const char *[]){"--executor", "cost-model", "--cost-quota", "1ns", "--streams", "3", NULL});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      process_test(placement_does_not_matter_under_the_normal_policy),
      process_test(placement_does_not_matter_inline_on_one_stream),
      process_test(placement_does_not_matter_when_every_node_may_leave_in_a_batch),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

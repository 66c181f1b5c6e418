#include "executor/policy.h"

#include <stdio.h>

#include "tests/support/support.h"

#define NODE(name, cost, accumulated) \
  { .node = (name), .nanos = (cost), .accumulated_nanos = (accumulated) }

enum { SLOW = TR_EXPENSIVE_NANOS };

// `expected` lists the nodes in order, each with its batch, which is 0 if it stays.
static void check(tr_schedule_options_t options, tr_candidate_t *candidates, int count, const char *expected) {
  tr_policy_assign(&options, candidates, count);
  char text[128];
  size_t size = 0;
  for (int i = 0; i < count; i++) {
    size += (size_t)snprintf(text + size, sizeof text - size, "%s%s%d", i ? " " : "", (char *)candidates[i].node,
                             candidates[i].batch);
  }
  assert_string_equal(text, expected);
}

#define CHECK(options, expected, ...) \
  check(options, (tr_candidate_t[]){__VA_ARGS__}, TR_COUNT_OF(((tr_candidate_t[]){__VA_ARGS__})), expected)

static const tr_schedule_options_t normal = {.policy = TR_POLICY_NORMAL};
static const tr_schedule_options_t inline_policy = {.policy = TR_POLICY_INLINE};
static const tr_schedule_options_t by_cost = {TR_POLICY_COST_MODEL, .quota_nanos = 5000, .batch_nodes = 3};

static void normal_keeps_an_expensive_node_only_if_nothing_else_stays(TR_UNUSED void **state) {
  CHECK(normal, "a0 b1 c2", NODE("a", SLOW, 1), NODE("b", SLOW, 9), NODE("c", SLOW, 5));
  CHECK(normal, "a1 b0 c2", NODE("a", SLOW, 1), NODE("b", 10, 9), NODE("c", SLOW, 5));
}

static void inline_keeps_everything(TR_UNUSED void **state) {
  CHECK(inline_policy, "a0 b0 c0", NODE("a", SLOW, 1), NODE("b", 10, 9), NODE("c", SLOW, 5));
}

static void the_cost_model_takes_the_longest_path_first_and_ties_in_order(TR_UNUSED void **state) {
  CHECK(by_cost, "b0 c0 d0 a0", NODE("a", 10, 1), NODE("b", 10, 9), NODE("c", 10, 5), NODE("d", 10, 5));
}

static void the_expensive_node_on_the_critical_path_stays(TR_UNUSED void **state) {
  CHECK(by_cost, "d0 b0 c1 a2", NODE("a", 9 * SLOW, 1), NODE("b", SLOW, 8), NODE("c", SLOW, 5), NODE("d", 10, 9));
}

static void cheap_nodes_past_the_quota_leave_in_batches_of_a_quota(TR_UNUSED void **state) {
  CHECK(by_cost, "a0 b0 c1 d1 e2", NODE("a", 3000, 9), NODE("b", 3000, 8), NODE("c", 3000, 7), NODE("d", 3000, 6),
        NODE("e", 3000, 5));
}

static void a_batch_is_also_cut_at_its_number_of_nodes(TR_UNUSED void **state) {
  CHECK(by_cost, "a0 b1 c1 d1 e2", NODE("a", 5000, 9), NODE("b", 1, 8), NODE("c", 1, 7), NODE("d", 1, 6),
        NODE("e", 1, 5));
}

static void a_node_that_must_stay_does_so_past_the_quota(TR_UNUSED void **state) {
  CHECK(by_cost, "a0 b0 c1", NODE("a", 5000, 9), {.node = "b", .accumulated_nanos = 8, .must_stay = true},
        NODE("c", 1, 7));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(normal_keeps_an_expensive_node_only_if_nothing_else_stays),
      cmocka_unit_test(inline_keeps_everything),
      cmocka_unit_test(the_cost_model_takes_the_longest_path_first_and_ties_in_order),
      cmocka_unit_test(the_expensive_node_on_the_critical_path_stays),
      cmocka_unit_test(cheap_nodes_past_the_quota_leave_in_batches_of_a_quota),
      cmocka_unit_test(a_batch_is_also_cut_at_its_number_of_nodes),
      cmocka_unit_test(a_node_that_must_stay_does_so_past_the_quota),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

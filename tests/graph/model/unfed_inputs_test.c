#include "graph/model/unfed_inputs.h"

#include "base/buf.h"
#include "graph/model/load.h"
#include "tests/support/support.h"

// The search reads only the edges and the names of the ops, so the nodes need no attrs.
static const char meta_graph[] =
    "graph_def {"
    "  node { name: 'pa' op: 'Placeholder' }"
    "  node { name: 'pb' op: 'Placeholder' }"
    "  node { name: 'pc' op: 'Placeholder' }"
    "  node { name: 'pair' op: 'Unpack' input: 'pa' }"
    "  node { name: 'sum' op: 'AddN' input: ['pair:1', 'pb:0', 'pc'] }"
    "  node { name: 'after' op: 'NoOp' input: ['^pair', 'nowhere'] }"
    "  node { name: 'loop' op: 'Merge' input: ['pb', 'next'] }"
    "  node { name: 'next' op: 'NextIteration' input: 'loop' }"
    "}"
    "signature_def { key: 'serving_default' value {"
    "  inputs { key: 'a' value { name: 'pa:0' } }"
    "  inputs { key: 'b' value { name: 'pb:0' } }"
    "  inputs { key: 'c' value { name: 'pc:0' } }"
    "  inputs { key: 'inner' value { name: 'pair:1' } }"
    "  defaults { key: 'c' value { dtype: DT_INT32 } }"
    "} }";

static tr_names_t one_or_none(const char *const *name) { return (tr_names_t){name, *name != NULL}; }

static void assert_unfed(const char *feed, const char *fetch, const char *target, const char *expected) {
  tr_ops_t ops = {0};
  TR_CLEANUP(tr_model_deinit) tr_model_t model;
  assert_ok(tr_model_init(&model, &ops));
  assert_ok(tr_model_parse(&model, tr_str(meta_graph), (tr_model_options_t){0}));
  tr_signature_t step = {.feeds = one_or_none(&feed), .fetches = one_or_none(&fetch), .targets = one_or_none(&target)};
  TR_AUTO_ARENA arena = {0};
  tr_names_t inputs;
  assert_ok(tr_model_find_unfed_inputs(&model, &step, &arena, &inputs));
  const char *joined = "";
  for (int32_t i = 0; i < inputs.count; i++) joined = tr_arena_printf(&arena, "%s%s;", joined, inputs.items[i]);
  assert_string_equal(joined, expected);
}

static void only_needed_placeholders_without_a_default_are_listed(TR_UNUSED void **state) {
  assert_unfed(NULL, "sum", NULL, "a;b;");
  assert_unfed(NULL, "pair:0", NULL, "a;");
  assert_unfed(NULL, "pc", NULL, "");
  assert_unfed(NULL, NULL, "next", "b;");
}

static void a_feed_hides_what_lies_behind_its_tensor(TR_UNUSED void **state) {
  assert_unfed("pb", "sum", NULL, "a;");
  assert_unfed("pair:1", "sum", NULL, "b;");
  assert_unfed("pair:0", "sum", NULL, "a;b;");
  assert_unfed("sum:0", "sum", NULL, "");
}

static void a_target_or_a_control_input_runs_although_its_output_is_fed(TR_UNUSED void **state) {
  assert_unfed("pair", NULL, "pair", "a;");
  assert_unfed("pair", NULL, "after", "a;");
  assert_unfed("pa", NULL, "after", "");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(only_needed_placeholders_without_a_default_are_listed),
      leak_checked_test(a_feed_hides_what_lies_behind_its_tensor),
      leak_checked_test(a_target_or_a_control_input_runs_although_its_output_is_fed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/status.h"

#include "tests/support/support.h"

static void the_first_origin_stays_through_every_change(TR_UNUSED void **state) {
  tr_status_t status = tr_status_blame(tr_invalid("bad"), (tr_origin_t){.node = "inner", .method = "RunGraph"});
  status = tr_status_append(tr_status_annotate(status, "step %d", 1), "!");
  status = tr_status_blame(status, (tr_origin_t){.task = "ps", .node = "outer", .method = "RunStep"});
  tr_status_t copy = tr_status_clone(status);
  tr_status_free(status);
  tr_origin_t origin = tr_status_origin(copy);
  assert_string_equal(origin.task, "ps");
  assert_string_equal(origin.node, "inner");
  assert_string_equal(origin.method, "RunGraph");
  assert_fails(copy, TR_INVALID_ARGUMENT, "step 1: bad!");
}

int main(void) {
  const struct CMUnitTest tests[] = {leak_checked_test(the_first_origin_stays_through_every_change)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

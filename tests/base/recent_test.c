#include "base/recent.h"

#include "tests/support/support.h"

static void recent_ids_are_forgotten_oldest_first(TR_UNUSED void **state) {
  tr_recent_t recent = {.capacity = 3};
  for (uint64_t id = 1; id <= 4; id++) assert_true(tr_recent_add(&recent, id));
  assert_false(tr_recent_add(&recent, 2));
  assert_false(tr_recent_has(&recent, 1));
  tr_recent_deinit(&recent);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(recent_ids_are_forgotten_oldest_first),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

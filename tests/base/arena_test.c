#include "base/arena.h"

#include "base/index.h"
#include "tests/support/support.h"

static tr_status_t fill_index(void *arena) {
  tr_index_t index = {0};
  for (int32_t i = 0; i < 10000; i++) tr_index_add_copy(&index, arena, TR_KEY_OF(i), i);
  for (int32_t i = 0; i < 10000; i++) TR_REQUIRE(tr_index_get(&index, TR_KEY_OF(i)) == i, "%d is lost", i);
  return TR_OK;
}

static void a_guard_turns_any_failed_allocation_into_a_status(TR_UNUSED void **state) {
  for (long count = 0;; count++) {
    TR_AUTO_ARENA arena = {0};
    test_fail_allocation_after(count);
    tr_status_t status = tr_arena_guard(&arena, fill_index, &arena);
    if (!test_allocation_has_failed()) {
      assert_ok(status);
      assert_true(count > 0);
      return;
    }
    assert_fails(status, TR_RESOURCE_EXHAUSTED, "out of memory");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_guard_turns_any_failed_allocation_into_a_status),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/table.h"

#include "tests/support/support.h"

static void a_table_keeps_its_entries_when_it_cannot_grow(TR_UNUSED void **state) {
  enum { COUNT = 1000 };
  tr_entry_t entries[COUNT];
  tr_table_t table = {0};
  for (uint64_t i = 0; i < COUNT; i++) {
    test_fail_allocation_after(i < COUNT / 2 ? 0 : -1);
    tr_table_insert(&table, &entries[i], i);
  }
  for (uint64_t i = 0; i < COUNT; i += 2) tr_table_remove(&table, &entries[i]);
  for (uint64_t i = 0; i < COUNT; i++) assert_ptr_equal(tr_table_find(&table, i), i % 2 ? &entries[i] : NULL);
  size_t walked = 0;
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&table, entry));) walked++;
  assert_int_equal(walked, COUNT / 2);
  tr_table_deinit(&table);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_table_keeps_its_entries_when_it_cannot_grow),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

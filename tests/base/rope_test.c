#include "base/rope.h"

#include "tests/support/support.h"

static void a_reader_reads_across_pieces_and_never_past_its_end(TR_UNUSED void **state) {
  const tr_str_t later[] = {{"", 0}, {"b", 1}, {"cdX", 3}};
  tr_reader_t reader = {{"a", 1}, later, 4};
  char bytes[3];
  assert_true(tr_reader_read(&reader, bytes, 3));
  assert_memory_equal(bytes, "abc", 3);
  assert_false(tr_reader_read(&reader, bytes, 2));
  assert_true(tr_reader_read(&reader, bytes, 1));
  assert_int_equal(bytes[0], 'd');
}

static void flattening_copies_only_bytes_that_lie_in_several_pieces(TR_UNUSED void **state) {
  const char *first = "abc";
  tr_reader_t reader = {{first, 3}, &(tr_str_t){"de", 2}, 5};
  tr_reader_t part;
  assert_true(tr_reader_split(&reader, 2, &part));
  TR_AUTO_BUF storage = {0};
  tr_str_t bytes;
  assert_ok(tr_reader_flatten(part, &storage, &bytes));
  assert_ptr_equal(bytes.data, first);
  assert_int_equal(bytes.size, 2);
  assert_ok(tr_reader_flatten(reader, &storage, &bytes));
  assert_true(tr_str_is(bytes, "cde"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_reader_reads_across_pieces_and_never_past_its_end),
      leak_checked_test(flattening_copies_only_bytes_that_lie_in_several_pieces),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "proto/canonical.h"

#include "proto/graph.pb-c.h"
#include "proto/text_format.h"
#include "tests/support/support.h"

static void pack_node(const char *text, void (*pack)(void *, tr_buf_t *), tr_buf_t *out_bytes) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__NodeDef *node;
  assert_ok(tr_message_parse_text(&tensorflow__node_def__descriptor, tr_str(text), &arena, &node));
  pack(node, out_bytes);
}

static void pack_as_given(void *message, tr_buf_t *out_bytes) { tr_message_pack(message, out_bytes); }

#define A "attr { key: 'a' value { i: 1 } } "
#define B "attr { key: 'b' value { i: 2 } } "
#define F(attrs) "attr { key: 'f' value { func { " attrs "} } } "

static void maps_are_sorted_at_every_level_and_lists_are_not(TR_UNUSED void **state) {
  TR_AUTO_BUF canonical = {0};
  TR_AUTO_BUF expected = {0};
  pack_node("input: ['y', 'x'] " F(B A) B A, tr_message_pack_canonical, &canonical);
  pack_node("input: ['y', 'x'] " A B F(A B), pack_as_given, &expected);
  assert_true(tr_str_equal(tr_buf_str(&canonical), tr_buf_str(&expected)));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(maps_are_sorted_at_every_level_and_lists_are_not),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

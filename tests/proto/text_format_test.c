#include "proto/text_format.h"

#include <math.h>

#include "proto/graph.pb-c.h"
#include "tests/support/support.h"

#define GRAPH (&tensorflow__graph_def__descriptor)
#define TENSOR (&tensorflow__tensor_proto__descriptor)

static const char plain_graph[] =
    "node {\n  name: \"a\"\n  op: \"AddN\"\n  input: \"x\"\n  input: \"y\"\n"
    "  attr {\n    key: \"T\"\n    value {\n      type: DT_INT32\n    }\n  }\n}\nnode {\n  name: \"b\"\n}\n";

static void *parse(const ProtobufCMessageDescriptor *type, const char *text, tr_arena_t *arena) {
  void *message = NULL;
  assert_ok(tr_message_parse_text(type, tr_str(text), arena, &message));
  return message;
}

static void assert_refused(const ProtobufCMessageDescriptor *type, const char *text, const char *reason) {
  TR_AUTO_ARENA arena = {0};
  void *message = &arena;
  assert_fails(tr_message_parse_text(type, tr_str(text), &arena, &message), TR_INVALID_ARGUMENT, reason);
  assert_null(message);
}

static void fields_land_where_protobuf_c_has_them(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GraphDef *graph = parse(GRAPH, plain_graph, &arena);
  assert_int_equal(graph->n_node, 2);
  assert_string_equal(graph->node[0]->input[1], "y");
  assert_int_equal(graph->node[0]->attr[0]->value->value_case, TENSORFLOW__ATTR_VALUE__VALUE_TYPE);
  assert_int_equal(graph->node[0]->attr[0]->value->type, TENSORFLOW__DATA_TYPE__DT_INT32);
  assert_string_equal(graph->node[1]->op, "");
  assert_null(graph->versions);
}

static void every_spelling_gives_the_same_message(TR_UNUSED void **state) {
  static const char *const spellings[] = {
      "node{name:'a'op:'AddN'input:['x','y']attr{key:'T'value{type:3}}}node{name:'b'input:[]}",
      "node: <name: 'a', op: 'Add' \"N\"; input: ['x'] input: 'y' attr: [<key: 'T' value: <type: 0x3>>]>; node <name: "
      "'b'>,",
      "node [{name: '\\141' op: 'AddN' input: '\\x78' input: '\\u0079' attr {value {type: 03} key: 'T'}}, {name: 'b'}]",
      "\xef\xbb\xbf# a comment }\r\nnode { # \"\r\n\tname: 'a' op: 'AddN' input: 'x' input: 'y'\r\n"
      "attr { key: 'T' value { type: DT_INT32 } } }\r\n# ends with CR\rnode { name: 'b' } # no end of line",
  };
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_BUF wanted = {0};
  tr_message_pack(parse(GRAPH, plain_graph, &arena), &wanted);
  for (size_t i = 0; i < TR_COUNT_OF(spellings); i++) {
    TR_AUTO_BUF got = {0};
    tr_message_pack(parse(GRAPH, spellings[i], &arena), &got);
    assert_true(tr_str_equal(tr_buf_str(&got), tr_buf_str(&wanted)));
  }
}

static void numbers_keep_their_values(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *tensor = parse(TENSOR,
                                          "float_val: [1, -.5, 2.5e-1f, 1E+2F, 1e60, - inf, Infinity, NaN, -0.0, 5.]"
                                          "double_val: 0.1 int_val: [-2147483648, 0x7fffffff, 010]"
                                          "int64_val: -9223372036854775808 uint64_val: 18446744073709551615 "
                                          "bool_val: [true, True, t, 1, false, False, f, 0]",
                                          &arena);
  const float floats[] = {1, -0.5F, 0.25F, 100, INFINITY, -INFINITY, INFINITY, NAN, -0.0F, 5};
  assert_int_equal(tensor->n_float_val, TR_COUNT_OF(floats));
  assert_memory_equal(tensor->float_val, floats, sizeof floats);
  assert_true(tensor->double_val[0] == 0.1);
  assert_memory_equal(tensor->int_val, ((int32_t[]){INT32_MIN, INT32_MAX, 8}), 3 * sizeof(int32_t));
  assert_true(tensor->int64_val[0] == INT64_MIN && tensor->uint64_val[0] == UINT64_MAX);
  assert_memory_equal(tensor->bool_val, ((int[]){1, 1, 1, 1, 0, 0, 0, 0}), 8 * sizeof(int));
}

static void escapes_become_bytes(TR_UNUSED void **state) {
  static const char wanted[] = "\a\b\f\n\r\t\v?\\'\"\0\3778\1\xabg#\xc3\xa9\xf0\x9f\x98\x80\xf0\x9f\x98\x80";
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *tensor =
      parse(TENSOR,
            "tensor_content: '\\a\\b\\f\\n\\r\\t\\v\\?\\\\\\'\\\"\\0\\3778\\x1\\xABg#\\u00e9\\U0001F600\\ud83d\\ude00'",
            &arena);
  assert_true(tr_str_equal(tr_str_of_bytes(tensor->tensor_content), (tr_str_t){wanted, sizeof wanted - 1}));
}

static void parts_that_tryst_does_not_read_are_passed_over(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GraphDef *graph =
      parse(GRAPH,
            "node { experimental_type { type_id: TFT_PRODUCT args [{ i: -1 }, < s: '}' >] } name: 'a'"
            "       experimental_debug_info { original_node_names: ['b'] [example.com/a.B] { c: 1e-3 } } }"
            "debug_info { files: 'a.py' } library { function { signature { is_commutative: true } } }",
            &arena);
  assert_string_equal(graph->node[0]->name, "a");
  assert_refused(GRAPH, "debug_info { files: }", "column 21: expected a value, not '}'");
}

static void mistakes_are_located(TR_UNUSED void **state) {
  assert_refused(GRAPH, "node {\r\n  nmae: 'a'\r\n}", "line 2, column 3: NodeDef has no field 'nmae'");
  assert_refused(GRAPH, "node { name: '\xc3\xa9' op 'A' }", "line 1, column 21: expected ':', not a string");
  assert_refused(GRAPH, "node {}\nnode {\n  name: 'a'\n", "line 2, column 6: this '{' is never closed");
  assert_refused(GRAPH, "node { name: 'a\n' }", "line 1, column 14: this string is not closed");
  assert_refused(GRAPH, "node { name: 'a\\q' }", "column 16: invalid escape");
  assert_refused(GRAPH, "node { >", "expected the name of a field, not '>'");
  assert_refused(GRAPH, "node {}}", "column 8: expected the name of a field");
  assert_refused(GRAPH, "node { name: a }", "expected a quoted string, not 'a'");
  assert_refused(GRAPH, "node { name: 'a' name: 'b' }", "field 'name' is given twice");
  assert_refused(GRAPH, "node { name: ['a'] }", "takes one value, not a list");
  assert_refused(GRAPH, "node { input: ['a' 1] }", "expected ',' or ']', not '1'");
  assert_refused(GRAPH, "node { name: 'a\\0' }", "cannot hold a zero byte");
  assert_refused(GRAPH, "node { attr { value { i: 1 f: 2 } } }", "AttrValue cannot have both 'i' and 'f'");
  assert_refused(GRAPH, "node: 3", "expected '{', not '3'");
  assert_refused(GRAPH, "\x01", "not the byte 0x01");
}

static void values_that_do_not_fit_are_refused(TR_UNUSED void **state) {
  assert_refused(TENSOR, "dtype: DT_FLAOT", "DataType: expected one of its values, not 'DT_FLAOT'");
  assert_refused(TENSOR, "int_val: 2147483648", "2147483648 is out of range");
  assert_refused(TENSOR, "int_val: -2147483649", "-2147483649 is out of range");
  assert_refused(TENSOR, "uint32_val: -1", "-1 is out of range");
  assert_refused(TENSOR, "uint64_val: 18446744073709551616", "out of range");
  assert_refused(TENSOR, "int_val: 1.5", "expected an integer, not '1.5'");
  assert_refused(TENSOR, "int_val: 09", "expected an integer");
  assert_refused(TENSOR, "float_val: 0x10", "expected a number");
  assert_refused(TENSOR, "float_val: 1.2.3", "expected a number");
  assert_refused(TENSOR, "float_val:", "expected a number, not the end");
  assert_refused(TENSOR, "bool_val: 2", "expected true or false");
  assert_refused(TENSOR, "string_val: '\\400'", "invalid escape");
  assert_refused(TENSOR, "string_val: '\\ud800'", "invalid escape");
  assert_refused(TENSOR, "string_val: '\\U00110000'", "invalid escape");
}

static void nesting_is_limited(TR_UNUSED void **state) {
  TR_AUTO_BUF known = {0};
  TR_AUTO_BUF unread = {0};
  tr_buf_printf(&unread, "debug_info {");
  for (int i = 0; i < 100000; i++) {
    tr_buf_printf(&known, "variant_val { tensors {");
    tr_buf_printf(&unread, "a: [{");
  }
  assert_refused(TENSOR, known.data, "nested more than 100 deep");
  assert_refused(GRAPH, unread.data, "nested more than 100 deep");
}

static void a_text_may_end_anywhere(TR_UNUSED void **state) {
  static const char text[] = "node { name: '\\ud83d\\ude00\\x41\\101' attr { value { list { f: [-1e+3f] i: 0x1 } } } }";
  for (size_t size = 1; size < sizeof text - 1; size++) {
    TR_AUTO_ARENA arena = {0};
    void *message;
    assert_fails(tr_message_parse_text(GRAPH, (tr_str_t){text, size}, &arena, &message), TR_INVALID_ARGUMENT, "line 1");
  }
}

static void running_out_of_memory_is_an_error(TR_UNUSED void **state) {
  for (long count = 0;; count++) {
    TR_AUTO_ARENA arena = {0};
    void *message;
    test_fail_allocation_after(count);
    tr_status_t status = tr_message_parse_text(TENSOR, tr_str("string_val: 'a' float_val: 1"), &arena, &message);
    assert_fails(status, test_allocation_has_failed() ? TR_RESOURCE_EXHAUSTED : TR_CODE_OK, "");
    if (!test_allocation_has_failed()) return;
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(fields_land_where_protobuf_c_has_them),
      leak_checked_test(every_spelling_gives_the_same_message),
      leak_checked_test(numbers_keep_their_values),
      leak_checked_test(escapes_become_bytes),
      leak_checked_test(parts_that_tryst_does_not_read_are_passed_over),
      leak_checked_test(mistakes_are_located),
      leak_checked_test(values_that_do_not_fit_are_refused),
      leak_checked_test(nesting_is_limited),
      leak_checked_test(a_text_may_end_anywhere),
      leak_checked_test(running_out_of_memory_is_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "proto/wire.h"

#include "proto/graph.pb-c.h"
#include "proto/message.h"
#include "tests/support/support.h"

#define BYTES(literal) ((tr_str_t){literal, sizeof(literal) - 1})

enum { MAX_PIECES = 128 };

// A reader over `bytes` in pieces of `size` bytes, with an empty piece after each. `pieces` has room for MAX_PIECES.
static tr_reader_t in_pieces(tr_str_t bytes, size_t size, tr_str_t *pieces) {
  size_t count = 0;
  for (size_t start = 0; start == 0 || start < bytes.size; start += size) {
    assert_true(count + 2 <= MAX_PIECES);
    pieces[count++] = (tr_str_t){bytes.data + start, TR_MIN(size, bytes.size - start)};
    pieces[count++] = (tr_str_t){"", 0};
  }
  return (tr_reader_t){pieces[0], pieces + 1, bytes.size};
}

static void assert_holds(tr_reader_t reader, tr_str_t expected) {
  TR_AUTO_BUF storage = {0};
  tr_str_t bytes;
  assert_ok(tr_reader_flatten(reader, &storage, &bytes));
  assert_true(tr_str_equal(bytes, expected));
}

// One field of each wire type, then an empty one, and one whose tag and value are as long as varints can be.
#define LONGEST_VARINT "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
#define LONGEST_TAG "\xf8\xff\xff\xff\xff\xff\xff\xff\xff\x01"
#define SAMPLE "\x08\x96\x01\x11stuvwxyz\xe2\x12\x05hymns\x25wxyz\x2a\x00" LONGEST_TAG LONGEST_VARINT

static const struct {
  uint64_t tag;
  const char *value;
} sample_fields[] = {
    {TR_WIRE_TAG(1, TR_WIRE_VARINT), "\x96\x01"}, {TR_WIRE_TAG(2, TR_WIRE_64_BITS), "stuvwxyz"},
    {TR_WIRE_TAG(300, TR_WIRE_BYTES), "hymns"},   {TR_WIRE_TAG(4, TR_WIRE_32_BITS), "wxyz"},
    {TR_WIRE_TAG(5, TR_WIRE_BYTES), ""},          {UINT64_MAX - 7, LONGEST_VARINT},
};

static void varints_of_every_length_are_read_back_alone_and_packed(TR_UNUSED void **state) {
  enum { COUNT = 2 * 64 + 1 };
  uint64_t values[COUNT] = {[COUNT - 1] = UINT64_MAX};
  for (int i = 0; i < COUNT - 1; i++) values[i] = (UINT64_C(1) << i / 2) - i % 2;
  TR_AUTO_BUF buf = {0};
  for (int i = 0; i < COUNT; i++) tr_wire_write_varint(&buf, values[i]);

  tr_str_t rest = tr_buf_str(&buf);
  for (int i = 0; i < COUNT; i++) {
    size_t before = rest.size;
    uint64_t value;
    assert_true(tr_wire_read_varint(&rest, &value));
    assert_int_equal(value, values[i]);
    assert_int_equal(before - rest.size, tr_varint_size(value));
  }

  rest = tr_buf_str(&buf);
  uint64_t packed[COUNT];
  assert_int_equal(tr_wire_count_varints(rest), COUNT);
  assert_int_equal(tr_wire_read_varints(&rest, packed), COUNT);
  assert_int_equal(rest.size, 0);
  assert_memory_equal(packed, values, sizeof values);
}

static void packed_varints_are_read_up_to_a_malformed_one(TR_UNUSED void **state) {
  tr_str_t packed = BYTES("\x07\xff" LONGEST_VARINT "\x01");
  uint64_t values[3];
  assert_int_equal(tr_wire_read_varints(&packed, values), 1);
  assert_int_equal(values[0], 7);
  assert_int_equal(packed.size, 12);
}

static void fields_of_every_wire_type_are_read(TR_UNUSED void **state) {
  tr_str_t message = BYTES(SAMPLE);
  uint64_t tag;
  tr_str_t value;
  for (size_t i = 0; i < TR_COUNT_OF(sample_fields); i++) {
    assert_true(tr_wire_read_field(&message, &tag, &value));
    assert_int_equal(tag, sample_fields[i].tag);
    assert_true(tr_str_is(value, sample_fields[i].value));
  }
  assert_int_equal(message.size, 0);
}

static void fields_are_the_same_however_the_message_is_cut(TR_UNUSED void **state) {
  for (size_t size = 1; size <= sizeof SAMPLE; size++) {
    tr_str_t pieces[MAX_PIECES];
    tr_reader_t message = in_pieces(BYTES(SAMPLE), size, pieces);
    for (size_t i = 0; i < TR_COUNT_OF(sample_fields); i++) {
      uint64_t tag;
      tr_reader_t value;
      assert_true(tr_wire_read_field_in_pieces(&message, &tag, &value));
      assert_int_equal(tag, sample_fields[i].tag);
      assert_holds(value, tr_str(sample_fields[i].value));
    }
    assert_int_equal(message.remaining, 0);
  }
}

static void malformed_fields_are_refused(TR_UNUSED void **state) {
  const tr_str_t cases[] = {
      BYTES(""),
      BYTES("\x80"),  // The tag is cut short.
      BYTES("\x08"),
      BYTES("\x08\x80"),
      BYTES("\x08\xff" LONGEST_VARINT),
      BYTES("\x09tuvwxyz"),
      BYTES("\x0dxyz"),
      BYTES("\x0a"),
      BYTES("\x0a\x04xyz"),
      BYTES("\x0a" LONGEST_VARINT "xyz"),  // Adding this length to an address would wrap around.
      BYTES("\x0bstuvwxyz"),               // The start of a group.
      BYTES("\x0cstuvwxyz"),
      BYTES("\x0estuvwxyz"),
      BYTES("\x0fstuvwxyz"),
  };
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
    uint64_t tag;
    tr_str_t bytes = cases[i];
    assert_false(tr_wire_read_field(&bytes, &tag, &(tr_str_t){0}));
    for (size_t size = 1; size <= cases[i].size + 1; size++) {
      tr_str_t pieces[MAX_PIECES];
      tr_reader_t message = in_pieces(cases[i], size, pieces);
      assert_false(tr_wire_read_field_in_pieces(&message, &tag, &(tr_reader_t){0}));
    }
  }
}

static void a_nested_field_cannot_use_the_bytes_after_its_message(TR_UNUSED void **state) {
  tr_reader_t outer = {BYTES("\x0a\x02\x08\x80\x08\x01"), NULL, 6};
  uint64_t tag;
  tr_reader_t inner;
  assert_true(tr_wire_read_field_in_pieces(&outer, &tag, &inner));
  assert_false(tr_wire_read_field_in_pieces(&inner, &tag, &(tr_reader_t){0}));
}

static void extraction_visits_one_number_and_keeps_the_other_fields(TR_UNUSED void **state) {
  tr_str_t pieces[MAX_PIECES];
  tr_reader_t message = in_pieces(BYTES("\x0a\x01x\x08\x07\x12\x01y\x0a\x02zz"), 3, pieces);
  tr_reader_t last = {0};
  TR_AUTO_BUF rest = {0};
  assert_ok(tr_wire_extract(message, 1, tr_wire_keep_field, &last, &rest));
  assert_holds(last, tr_str("zz"));
  assert_true(tr_str_is(tr_buf_str(&rest), "\x08\x07\x12\x01y"));
  message.remaining--;
  assert_fails(tr_wire_extract(message, 1, tr_wire_keep_field, &last, &rest), TR_INVALID_ARGUMENT, "malformed");
}

static void written_fields_have_protobufs_bytes(TR_UNUSED void **state) {
  TR_AUTO_BUF buf = {0};
  tr_wire_write_bytes(&buf, 300, tr_str("hymns"));
  assert_int_equal(buf.size, tr_wire_field_size(300, 5));
  tr_wire_write_tag(&buf, 1, TR_WIRE_VARINT);
  tr_wire_write_varint(&buf, 150);
  assert_true(tr_str_is(tr_buf_str(&buf), "\xe2\x12\x05hymns\x08\x96\x01"));
}

// Unpacks an AttrValue with `depth` levels of messages inside it: a list, a function in that, its attr, and so on.
static tr_status_t unpack_nested(int depth) {
  static const uint32_t numbers[] = {1, 9, 2, 2};
  TR_AUTO_BUF message = {0};
  for (int level = depth - 1; level >= 0; level--) {
    tr_buf_t outer = {0};
    tr_wire_write_bytes(&outer, numbers[level % 4], tr_buf_str(&message));
    tr_buf_deinit(&message);
    message = outer;
  }
  TR_AUTO_ARENA arena = {0};
  Tensorflow__AttrValue *value;
  return tr_message_unpack(&tensorflow__attr_value__descriptor, tr_buf_str(&message), &arena, &value);
}

static void messages_may_nest_up_to_the_limit(TR_UNUSED void **state) {
  assert_ok(unpack_nested(TR_MAX_MESSAGE_DEPTH));
  assert_fails(unpack_nested(TR_MAX_MESSAGE_DEPTH + 1), TR_INVALID_ARGUMENT, "nested more than");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(varints_of_every_length_are_read_back_alone_and_packed),
      leak_checked_test(packed_varints_are_read_up_to_a_malformed_one),
      leak_checked_test(fields_of_every_wire_type_are_read),
      leak_checked_test(fields_are_the_same_however_the_message_is_cut),
      leak_checked_test(malformed_fields_are_refused),
      leak_checked_test(a_nested_field_cannot_use_the_bytes_after_its_message),
      leak_checked_test(extraction_visits_one_number_and_keeps_the_other_fields),
      leak_checked_test(written_fields_have_protobufs_bytes),
      leak_checked_test(messages_may_nest_up_to_the_limit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

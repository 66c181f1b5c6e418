// Literals, coercion and .npy. tests/tf/test_files.py checks the last against NumPy itself.
#include "tensor/coerce.h"
#include "tensor/literal.h"
#include "tensor/npy.h"
#include "tests/support/support.h"

#define BYTES(text) ((tr_str_t){text, sizeof(text) - 1})

static tr_tensor_t literal(tr_dtype_t dtype, const char *text) {
  tr_tensor_t tensor;
  assert_ok(tr_literal_parse(tr_str(text), dtype, &tensor));
  return tensor;
}

// Consumes `tensor`.
static void assert_tensor(tr_tensor_t tensor, tr_dtype_t dtype, const char *wanted) {
  TR_AUTO_BUF text = {0};
  tr_literal_format(&tensor, &text);
  tr_buf_append(&text, "", 1);
  assert_int_equal(tensor.dtype, dtype);
  assert_string_equal(text.data, wanted);
  tr_tensor_release(&tensor);
}

static const struct {
  tr_dtype_t dtype;
  const char *text;
} samples[] = {
    {TR_FLOAT, "[0.1, -0, 1500, 16777216, 1e+30, 1e-45, inf, -inf, nan]"},
    {TR_DOUBLE, "[[0.1], [0.30000000000000004]]"},
    {TR_HALF, "[0.1, 65500, 6e-08]"},
    {TR_INT8, "[-128, 127]"},
    {TR_INT64, "[-9223372036854775808, 9223372036854775807]"},
    {TR_UINT64, "18446744073709551615"},
    {TR_BOOL, "[[[true, false]], [[false, true]]]"},
    {TR_COMPLEX64, "[1+2j, -0.5-1e-05j]"},
    {TR_COMPLEX128, "0.1+0j"},
    {TR_STRING, "[\"\", \"a\\\"b\\\\\\n\", \"\\x00\\xff\xc3\xa9\"]"},
    {TR_INT32, "[]"},
};

static void values_survive_literals_and_npy(TR_UNUSED void **state) {
  for (size_t i = 0; i < TR_COUNT_OF(samples); i++) {
    TR_AUTO_TENSOR tensor = literal(samples[i].dtype, samples[i].text);
    TR_AUTO_BUF file = {0};
    tr_tensor_t copy;
    assert_ok(tr_npy_encode(&tensor, &file));
    assert_int_equal(((const char *)memchr(file.data, '\n', file.size) + 1 - file.data) % 64, 0);
    assert_ok(tr_npy_decode(tr_buf_str(&file), &copy));
    assert_tensor(copy, samples[i].dtype, samples[i].text);
    for (size_t size = 0; size < file.size; size++) {
      assert_fails(tr_npy_decode((tr_str_t){file.data, size}, &copy), TR_INVALID_ARGUMENT, "");
    }
  }
}

static void literals_are_read_as_people_type_them(TR_UNUSED void **state) {
  assert_tensor(literal(TR_INT32, " [ [010,+2,], [1e3, True] ] "), TR_INT32, "[[10, 2], [1000, 1]]");
  assert_tensor(literal(TR_COMPLEX64, "[2j, 1 - 1j, 3]"), TR_COMPLEX64, "[0+2j, 1-1j, 3+0j]");
  assert_tensor(literal(TR_STRING, "['a', \"b\"]"), TR_STRING, "[\"a\", \"b\"]");
  TR_AUTO_TENSOR empty = literal(TR_FLOAT, "[[], []]");
  assert_true(tr_shape_equal(tr_tensor_shape(&empty), TR_SHAPE(2, 0)));
}

static void bad_literals_are_refused(TR_UNUSED void **state) {
  static const struct {
    tr_dtype_t dtype;
    const char *text;
    const char *reason;
  } cases[] = {
      {TR_FLOAT, "", "expected a number, not the end"},
      {TR_FLOAT, "0,5", "expected the end, not ','"},
      {TR_FLOAT, "[1 2]", "expected ',' or ']', not '2'"},
      {TR_FLOAT, "[1 -2]", "expected a comma or an imaginary part"},
      {TR_FLOAT, "[[1, 2], [3]]", "different lengths, 2 and 1"},
      {TR_FLOAT, "[[1], 2]", "expected '['"},
      {TR_FLOAT, "[1, [2]]", "expected a number, not '['"},
      {TR_FLOAT, "1j", "0+1j does not fit in float"},
      {TR_HALF, "70000", "70000 does not fit in half"},
      {TR_INT32, "2147483648", "2147483648 does not fit in int32"},
      {TR_INT32, "0.5", "0.5 does not fit in int32"},
      {TR_INT32, "nan", "nan does not fit in int32"},
      {TR_UINT8, "-1", "-1 does not fit in uint8"},
      {TR_UINT64, "18446744073709551616", "does not fit in uint64"},
      {TR_BOOL, "2", "2 does not fit in bool"},
      {TR_STRING, "[a]", "expected a quoted string"},
      {TR_RESOURCE, "1", "a resource cannot"},
  };
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
    tr_tensor_t tensor;
    assert_fails(tr_literal_parse(tr_str(cases[i].text), cases[i].dtype, &tensor), TR_INVALID_ARGUMENT,
                 cases[i].reason);
    assert_false(tr_tensor_is_set(&tensor));
  }
}

static void coercion_rounds_once_and_changes_no_integer(TR_UNUSED void **state) {
  // Just above the middle between two halves. Rounding to float first would make it a tie.
  tr_tensor_t tensor = literal(TR_DOUBLE, "1.0004882812501");
  assert_ok(tr_tensor_coerce(&tensor, TR_HALF));
  assert_tensor(tensor, TR_HALF, "1.001");

  tensor = literal(TR_INT64, "[1, -128, 300]");
  assert_fails(tr_tensor_coerce(&tensor, TR_QINT8), TR_INVALID_ARGUMENT, "element 2: 300 does not fit in qint8");
  assert_fails(tr_tensor_coerce(&tensor, TR_STRING), TR_INVALID_ARGUMENT, "int64 values cannot become string");
  assert_ok(tr_tensor_coerce(&tensor, TR_QINT16));
  assert_tensor(tensor, TR_QINT16, "[1, -128, 300]");
}

static tr_status_t decode(int version, const char *header, tr_str_t elements, tr_tensor_t *out_tensor) {
  TR_AUTO_BUF file = {0};
  tr_buf_printf(&file, "\x93NUMPY%c%c", version, 0);
  tr_buf_append(&file, &(uint32_t){(uint32_t)strlen(header)}, version == 1 ? 2 : 4);
  tr_buf_printf(&file, "%s", header);
  tr_buf_append(&file, elements.data, elements.size);
  return tr_npy_decode(tr_buf_str(&file), out_tensor);
}

static void npy_is_read_in_every_layout(TR_UNUSED void **state) {
  tr_tensor_t tensor;
  assert_ok(decode(2, "{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L)}", BYTES("\0\1\0\4\0\2\0\5\0\3\1\0"),
                   &tensor));
  assert_tensor(tensor, TR_INT16, "[[1, 2, 3], [4, 5, 256]]");
  assert_ok(decode(3, "{\"shape\": (), \"descr\": \">c8\"}", BYTES("\x3f\x80\0\0\x40\0\0\0"), &tensor));
  assert_tensor(tensor, TR_COMPLEX64, "1+2j");
  assert_ok(decode(1, "{'descr': '<U2', 'shape': (1,), }  \n", BYTES("\xe9\0\0\0\0\0\0\0"), &tensor));
  assert_tensor(tensor, TR_STRING, "[\"\xc3\xa9\"]");
  assert_ok(decode(1, "{'descr': '|b1', 'shape': (1,)}", BYTES("\7"), &tensor));
  assert_int_equal(tr_tensor_int(&tensor, 0), 1);
}

static void bad_npy_is_refused(TR_UNUSED void **state) {
  static const char *const cases[][2] = {
      {"{'descr': '|O', 'shape': ()}", "pickled Python objects"},
      {"{'descr': [('a', '<f4')], 'shape': ()}", "records"},
      {"{'descr': '<M8[s]', 'shape': ()}", "'<M8[s]' has no counterpart"},
      {"{'descr': '<f16', 'shape': ()}", "'<f16' has no counterpart"},
      {"{'descr': '', 'shape': ()}", "'' has no counterpart"},
      {"{'descr': '<f4', 'shape': (2,)}", "shape [2] takes 8 bytes, but 4 follow"},
      {"{'descr': '<f4', 'shape': (-1,)}", "expected a dimension"},
      {"{'descr': '<f8', 'shape': (4611686018427387904,)}", "too large"},
      {"{'descr': '|S0', 'shape': (1000000000000,)}", "too large"},
      {"{'descr': '<U1', 'shape': ()}", "element 0 is not valid Unicode"},
      {"{'descr': '<f4'}", "the type or the shape is missing"},
  };
  tr_tensor_t tensor;
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
    assert_fails(decode(1, cases[i][0], BYTES("abcd"), &tensor), TR_INVALID_ARGUMENT, cases[i][1]);
  }
  assert_fails(decode(4, "{}", BYTES(""), &tensor), TR_INVALID_ARGUMENT, "version 4");
  assert_fails(tr_npy_decode(BYTES("PK\3\4"), &tensor), TR_INVALID_ARGUMENT, ".npz");
  assert_fails(tr_npy_decode(BYTES("\x80\4"), &tensor), TR_INVALID_ARGUMENT, "pickle");
}

static void npy_is_written_without_loss_or_not_at_all(TR_UNUSED void **state) {
  TR_AUTO_BUF file = {0};
  TR_AUTO_TENSOR padded = literal(TR_STRING, "['a', 'b\\0']");
  assert_fails(tr_npy_encode(&padded, &file), TR_INVALID_ARGUMENT, "element 1 ends in a zero byte");
  TR_AUTO_TENSOR narrow = literal(TR_BFLOAT16, "0.1");
  tr_tensor_t wide;
  assert_ok(tr_npy_encode(&narrow, &file));
  assert_ok(tr_npy_decode(tr_buf_str(&file), &wide));
  assert_tensor(wide, TR_FLOAT, "0.100097656");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(values_survive_literals_and_npy),
      leak_checked_test(literals_are_read_as_people_type_them),
      leak_checked_test(bad_literals_are_refused),
      leak_checked_test(coercion_rounds_once_and_changes_no_integer),
      leak_checked_test(npy_is_read_in_every_layout),
      leak_checked_test(bad_npy_is_refused),
      leak_checked_test(npy_is_written_without_loss_or_not_at_all),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

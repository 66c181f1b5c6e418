#include "kernels/parsing/examples.h"

#include "base/buf.h"
#include "tests/support/support.h"

#define BYTES(literal) ((tr_str_t){literal, sizeof(literal) - 1})

// "i" is 1, 300 and 2, partly packed. "s" is "ab". The list "f" has the steps [1.0] and [].
#define SEQUENCE                                                      \
  "\x0a\x1d"                                                          \
  "\x0a\x0e\x0a\x01i\x12\x09\x1a\x07\x0a\x03\x01\xac\x02\x08\x02"     \
  "\x0a\x0b\x12\x06\x0a\x04\x0a\x02\x61\x62\x0a\x01s"                 \
  "\x12\x14\x0a\x12\x0a\x01\x66\x12\x0d\x0a\x07\x12\x05\x0d\0\0\x80?" \
  "\x0a\x02\x12\0"

enum { INDICES, INTEGERS, SHAPE, STRINGS, FLOATS, SPLITS, STEP_SPLITS, OUTPUT_COUNT };

typedef struct {
  tr_tensor_t tensors[OUTPUT_COUNT];
} outputs_t;

static void release_outputs(outputs_t *outputs) {
  for (int i = 0; i < OUTPUT_COUNT; i++) tr_tensor_release(&outputs->tensors[i]);
}

// Parses a batch of an empty message and `message`.
static tr_status_t parse(tr_str_t message, outputs_t *outputs) {
  TR_AUTO_TENSOR messages = {0};
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(2), &messages));
  TR_TRY(tr_tensor_set_string(&messages, 1, message));
  TR_AUTO_TENSOR fallback = {0};
  TR_TRY(tr_tensor_of_string(tr_str("none"), &fallback));
  tr_tensor_t *out = outputs->tensors;
  const tr_feature_t features[] = {
      {tr_str("i"), TR_INT64, TR_SPARSE_FEATURE, .out_values = &out[INTEGERS], .out_indices = &out[INDICES],
       .out_shape = &out[SHAPE]},
      {tr_str("s"), TR_STRING, TR_DENSE_FEATURE, .fallback = &fallback, .out_values = &out[STRINGS]},
      {tr_str("f"), TR_FLOAT, TR_RAGGED_FEATURE, .is_list = true, .splits_dtype = TR_INT64, .out_values = &out[FLOATS],
       .out_splits = &out[SPLITS], .out_step_splits = &out[STEP_SPLITS]},
  };
  tr_context_t context = {.device = &(tr_device_t){0}, .max_shard_threads = 1};
  return tr_examples_parse(&(tr_call_t){.context = &context}, &(tr_examples_t){&messages, NULL, true, features, 3});
}

static void assert_holds(const tr_tensor_t *tensor, tr_shape_t values) {
  assert_int_equal(tensor->count, values.rank);
  assert_memory_equal(tr_tensor_data(tensor), values.dims, tr_tensor_bytes(tensor));
}

static void every_encoding_of_a_value_is_read(TR_UNUSED void **state) {
  TR_CLEANUP(release_outputs) outputs_t outputs = {0};
  assert_ok(parse(BYTES(SEQUENCE), &outputs));
  assert_holds(&outputs.tensors[INTEGERS], TR_SHAPE(1, 300, 2));
  assert_holds(&outputs.tensors[INDICES], TR_SHAPE(1, 0, 1, 1, 1, 2));
  assert_holds(&outputs.tensors[SHAPE], TR_SHAPE(2, 3));
  assert_string_equal(tr_tensor_string(&outputs.tensors[STRINGS], 0).data, "none");
  assert_string_equal(tr_tensor_string(&outputs.tensors[STRINGS], 1).data, "ab");
  assert_true(outputs.tensors[FLOATS].count == 1 && tr_tensor_real(&outputs.tensors[FLOATS], 0) == 1);
  assert_holds(&outputs.tensors[SPLITS], TR_SHAPE(0, 0, 2));
  assert_holds(&outputs.tensors[STEP_SPLITS], TR_SHAPE(0, 1, 1));
}

static void the_last_of_joined_messages_wins(TR_UNUSED void **state) {
  TR_CLEANUP(release_outputs) outputs_t outputs = {0};
  assert_ok(parse(BYTES(SEQUENCE "\x0a\x0b\x0a\x09\x0a\x01i\x12\x04\x1a\x02\x08\x07"), &outputs));
  assert_holds(&outputs.tensors[INTEGERS], TR_SHAPE(7));
}

static void an_error_names_the_example_and_the_feature(TR_UNUSED void **state) {
  TR_CLEANUP(release_outputs) outputs_t outputs = {0};
  assert_fails(parse(BYTES("\x0a\x0b\x0a\x09\x0a\x01s\x12\x04\x1a\x02\x08\x07"), &outputs), TR_INVALID_ARGUMENT,
               "example 1: feature 's': it holds int64, not string");
}

static void a_damaged_message_is_refused_or_gives_consistent_tensors(TR_UNUSED void **state) {
  uint64_t seed = 1;
  int refused = 0;
  for (int i = 0; i < 20000; i++) {
    char bytes[] = SEQUENCE;
    for (int j = 0; j <= i % 3; j++)
      bytes[test_random(&seed, sizeof bytes)] = (char)test_random(&seed, i % 2 ? 256 : 20);
    TR_CLEANUP(release_outputs) outputs_t outputs = {0};
    tr_status_t status = parse((tr_str_t){bytes, sizeof bytes - 1}, &outputs);
    if (status) {
      assert_fails(status, TR_INVALID_ARGUMENT, "example 1");
      refused++;
      continue;
    }
    const tr_tensor_t *out = outputs.tensors;
    assert_int_equal(tr_tensor_int(&out[SHAPE], 1), out[INTEGERS].count);
    assert_int_equal(tr_tensor_int(&out[STEP_SPLITS], tr_tensor_int(&out[SPLITS], 2)), out[FLOATS].count);
  }
  assert_in_range(refused, 1000, 19000);
}

static void each_allocation_may_fail(TR_UNUSED void **state) {
  bool has_failed = true;
  for (long count = 0; has_failed; count++) {
    TR_CLEANUP(release_outputs) outputs_t outputs = {0};
    test_fail_allocation_after(count);
    tr_status_t status = parse(BYTES(SEQUENCE), &outputs);
    has_failed = test_allocation_has_failed();
    assert_fails(status, has_failed ? TR_RESOURCE_EXHAUSTED : TR_CODE_OK, "");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(every_encoding_of_a_value_is_read),
      leak_checked_test(the_last_of_joined_messages_wins),
      leak_checked_test(an_error_names_the_example_and_the_feature),
      leak_checked_test(a_damaged_message_is_refused_or_gives_consistent_tensors),
      leak_checked_test(each_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

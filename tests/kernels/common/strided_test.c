#include "kernels/common/strided.h"

#include "tensor/elements.h"
#include "tests/support/support.h"

static tr_env_t env;

enum { RANK = 4, MOST_ELEMENTS = 150000 };

// A box in a source tensor. Its axes are those of the source in any order, each stepped through in some way.
typedef struct {
  int64_t source_dims[RANK];
  int64_t dims[RANK];
  int64_t strides[RANK];
  int64_t first;
} selection_t;

static selection_t random_selection(uint64_t *random) {
  static const int64_t sizes[] = {1, 1, 2, 3, 4, 5, 16, 37, 128, 256, 9001};
  static const int64_t steps[] = {1, 1, 1, 1, 1, 1, 0, -1, 2, -3};
  selection_t selection = {0};
  do {
    for (int i = 0; i < RANK; i++) selection.source_dims[i] = sizes[test_random(random, TR_COUNT_OF(sizes))];
  } while (tr_shape_product((tr_shape_t){RANK, selection.source_dims}, 0, RANK) > MOST_ELEMENTS);
  int64_t dense[RANK];
  tr_shape_strides((tr_shape_t){RANK, selection.source_dims}, dense);
  for (int i = 0; i < RANK; i++) {
    int place = test_random(random, 2) ? i : (int)test_random(random, i + 1);
    selection.dims[i] = selection.dims[place];
    selection.strides[i] = selection.strides[place];
    int64_t step = steps[test_random(random, TR_COUNT_OF(steps))];
    int64_t last = selection.source_dims[i] - 1;
    selection.dims[place] = last / TR_MAX(TR_MAX(step, -step), 1) + 1;
    selection.strides[place] = step * dense[i];
    if (step < 0) selection.first += last * dense[i];
  }
  return selection;
}

static tr_tensor_t random_tensor(uint64_t *random, tr_dtype_t dtype, tr_shape_t shape) {
  tr_tensor_t tensor;
  assert_ok(tr_tensor_create(NULL, dtype, shape, &tensor));
  if (dtype == TR_STRING) {
    for (int64_t i = 0; i < tensor.count; i++) assert_ok(tr_tensor_set_string(&tensor, i, tr_str("text")));
    return tensor;
  }
  uint8_t *bytes = tr_tensor_data(&tensor);
  uint32_t value = test_random(random, UINT32_MAX);
  for (size_t i = 0, size = tr_tensor_bytes(&tensor); i < size; i++) bytes[i] = (value = value * 69069 + 1) >> 24;
  return tensor;
}

static void check_against_indexing(const selection_t *selection, const tr_tensor_t *source, const tr_tensor_t *copy) {
  int64_t size = (int64_t)tr_dtype_size(source->dtype);
  const char *from = tr_tensor_data(source);
  const char *to = tr_tensor_data(copy);
  for (int64_t i = 0; i < copy->count; i++) {
    int64_t offset = selection->first;
    for (int64_t axis = RANK - 1, rest = i; axis >= 0; rest /= selection->dims[axis--]) {
      offset += rest % selection->dims[axis] * selection->strides[axis];
    }
    if (memcmp(to + i * size, from + offset * size, size) != 0) fail_msg("element %ld is wrong", (long)i);
  }
}

// The leak check covers the counts of the strings, both those that are copied and those that are overwritten.
static void a_box_copy_equals_indexing_each_element(TR_UNUSED void **state) {
  static const tr_dtype_t dtypes[] = {TR_UINT8, TR_HALF, TR_FLOAT, TR_FLOAT, TR_INT64, TR_COMPLEX128, TR_STRING};
  tr_context_t context = {.max_shard_threads = 3};
  assert_ok(tr_env_init(&env));
  assert_ok(tr_device_create(&env, (tr_device_options_t){.stream_count = 2}, &context.device));
  tr_call_t call = {.context = &context};
  uint64_t random = 1;
  for (size_t i = 0; i < 500; i++) {
    selection_t selection = random_selection(&random);
    tr_dtype_t dtype = dtypes[i % TR_COUNT_OF(dtypes)];
    TR_AUTO_TENSOR source = random_tensor(&random, dtype, (tr_shape_t){RANK, selection.source_dims});
    TR_AUTO_TENSOR copy = random_tensor(&random, dtype, (tr_shape_t){RANK, selection.dims});
    tr_box_t box;
    tr_box_of_shape(tr_tensor_shape(&copy), NULL, selection.strides, &box);
    tr_box_copy(i % 2 ? &call : NULL, &box, &copy, 0, &source, selection.first);
    check_against_indexing(&selection, &source, &copy);
  }
  tr_device_destroy(context.device);
  tr_env_deinit(&env);
}

static void a_transpose_that_moves_nothing_shares_the_elements(TR_UNUSED void **state) {
  uint64_t random = 1;
  TR_AUTO_TENSOR input = random_tensor(&random, TR_FLOAT, TR_SHAPE(5, 1, 7));
  TR_AUTO_TENSOR output = {0};
  assert_ok(tr_transpose(NULL, &input, (int[]){1, 0, 2}, &output));
  assert_true(tr_shape_equal(tr_tensor_shape(&output), TR_SHAPE(1, 5, 7)));
  assert_ptr_equal(tr_tensor_data(&output), tr_tensor_data(&input));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_box_copy_equals_indexing_each_element),
      leak_checked_test(a_transpose_that_moves_nothing_shares_the_elements),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tensor/tensor_list.h"

#include "tensor/proto.h"
#include "tests/support/support.h"

enum { LENGTH = 5 };

// Element i is the int64 i if bit i of `set_bits` is set.
static tr_tensor_t make_list(unsigned set_bits) {
  tr_variant_t *list = tr_tensor_list_create(TR_INT64, TR_SHAPE(-1, 3), 9);
  assert_ok(tr_variant_resize(list, NULL, LENGTH));
  for (int64_t i = 0; i < LENGTH; i++) {
    if (set_bits >> i & 1) list->items[i] = tr_tensor_scalar(TR_INT64, &i);
  }
  tr_tensor_t tensor;
  assert_ok(tr_tensor_of_object(TR_VARIANT, &list->object, &tensor));
  return tensor;
}

static void every_pattern_of_unset_elements_survives_the_wire(TR_UNUSED void **state) {
  for (unsigned set_bits = 0; set_bits < 1 << LENGTH; set_bits++) {
    TR_AUTO_TENSOR sent = make_list(set_bits);
    TR_AUTO_TENSOR received = {0};
    TR_AUTO_ARENA arena = {0};
    Tensorflow__TensorProto *proto;
    assert_ok(tr_tensor_to_proto(&sent, &arena, &proto));
    assert_ok(tr_tensor_from_proto(NULL, proto, &received));
    const tr_variant_t *list = (const tr_variant_t *)tr_tensor_object(&received, 0);
    assert_int_equal(list->count, LENGTH);
    assert_int_equal(tr_tensor_list_header(list)->max_count, 9);
    assert_true(tr_shape_equal(tr_tensor_list_shape(list), TR_SHAPE(-1, 3)));
    for (int64_t i = 0; i < LENGTH; i++) {
      assert_int_equal(tr_tensor_is_set(&list->items[i]), set_bits >> i & 1);
      if (set_bits >> i & 1) assert_int_equal(tr_tensor_int(&list->items[i], 0), i);
    }
  }
}

static tr_status_t decode_with_one_element(tr_str_t metadata) {
  tr_variant_t *list;
  TR_TRY(tr_tensor_list_decode(NULL, metadata, 1, &list));
  list->items[0] = tr_tensor_scalar(TR_FLOAT, &(float){1});
  tr_status_t status = tr_tensor_list_place_items(list, metadata);
  tr_release(&list->object);
  return status;
}

static void malformed_metadata_is_refused(TR_UNUSED void **state) {
  assert_ok(decode_with_one_element((tr_str_t){"\2\0\2\1\5", 5}));
  assert_fails(decode_with_one_element((tr_str_t){"\2\0\3\1\5", 5}), TR_INVALID_ARGUMENT,
               "malformed");  // Past the end.
  assert_fails(decode_with_one_element((tr_str_t){"\2\1\1\1\5", 5}), TR_INVALID_ARGUMENT, "malformed");  // Repeated.
  assert_fails(decode_with_one_element((tr_str_t){"\177\0\1", 3}), TR_INVALID_ARGUMENT, "malformed");    // Cut short.
  assert_fails(decode_with_one_element((tr_str_t){"\0\177\5", 3}), TR_INVALID_ARGUMENT, "malformed");    // No dtype.
  assert_fails(decode_with_one_element((tr_str_t){"\0\3\5", 3}), TR_INVALID_ARGUMENT, "has an element of float");
}

static void list_is_copied_only_while_it_is_shared(TR_UNUSED void **state) {
  TR_AUTO_TENSOR first = make_list(1);
  TR_AUTO_TENSOR second = {0};
  const tr_object_t *original = tr_tensor_object(&first, 0);
  assert_ok(tr_tensor_clone(NULL, &first, &second));
  tr_variant_t *list;
  assert_ok(tr_tensor_own_variant(NULL, &second, 0, &list));
  assert_ptr_not_equal(list, original);
  assert_ok(tr_variant_resize(list, NULL, 0));
  assert_ok(tr_tensor_own_variant(NULL, &first, 0, &list));
  assert_ptr_equal(list, original);
  assert_int_equal(list->count, LENGTH);
}

static void nesting_stops_at_the_limit(TR_UNUSED void **state) {
  TR_AUTO_TENSOR inner = make_list(0);
  tr_status_t status = TR_OK;
  int depth = 0;
  for (; !status; depth++) {
    tr_variant_t *outer = tr_variant_create("outer", tr_str(""), 1);
    status = tr_variant_set_item(outer, 0, &inner);
    tr_tensor_release(&inner);
    assert_ok(tr_tensor_of_object(TR_VARIANT, &outer->object, &inner));
  }
  assert_fails(status, TR_INVALID_ARGUMENT, "nested");
  assert_int_equal(depth, TR_MAX_VARIANT_DEPTH);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(every_pattern_of_unset_elements_survives_the_wire),
      leak_checked_test(malformed_metadata_is_refused),
      leak_checked_test(list_is_copied_only_while_it_is_shared),
      leak_checked_test(nesting_stops_at_the_limit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

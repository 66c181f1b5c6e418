#include "kernels/lists/list.h"

tr_status_t tr_read_element_shape(const tr_tensor_t *tensor, tr_dims_t *out_shape) {
  if (tensor->rank == 0 && tr_tensor_int(tensor, 0) == -1) {
    out_shape->rank = -1;
    return TR_OK;
  }
  TR_TRY(tr_read_ints(tensor, "element_shape", out_shape));
  for (int i = 0; i < out_shape->rank; i++) {
    TR_REQUIRE(out_shape->dims[i] >= -1, "element_shape has a dimension of %" PRId64, out_shape->dims[i]);
  }
  return TR_OK;
}

tr_status_t tr_list_merged_shape(const tr_variant_t *list, const tr_tensor_t *tensor, tr_dims_t *out_shape) {
  TR_TRY(tr_read_element_shape(tensor, out_shape));
  return tr_dims_merge(out_shape, tr_tensor_list_shape(list));
}

tr_status_t tr_list_check_dtype(const tr_variant_t *list, tr_dtype_t dtype) {
  tr_dtype_t own = tr_tensor_list_header(list)->dtype;
  TR_REQUIRE(own == dtype, "the list holds %s, not %s", tr_dtype_name(own), tr_dtype_name(dtype));
  return TR_OK;
}

tr_status_t tr_list_check_element(const tr_variant_t *list, tr_dtype_t dtype, tr_shape_t shape) {
  TR_REQUIRE(tr_shape_compatible(tr_tensor_list_shape(list), shape),
             "an element of shape %s does not fit a list whose elements have shape %s", TR_SHAPE_TEXT(shape),
             TR_SHAPE_TEXT(tr_tensor_list_shape(list)));
  return tr_list_check_dtype(list, dtype);
}

tr_status_t tr_list_check_index(const tr_variant_t *list, int64_t index) {
  TR_REQUIRE(index >= 0 && index < list->count, "there is no element %" PRId64 " in a list of %" PRId64, index,
             list->count);
  return TR_OK;
}

tr_status_t tr_call_output_list(tr_call_t *call, tr_dtype_t dtype, const tr_tensor_t *shape, int64_t max_count,
                                tr_variant_t **out_list) {
  tr_dims_t dims;
  TR_TRY(tr_read_element_shape(shape, &dims));
  *out_list = tr_tensor_list_create(dtype, tr_dims_shape(&dims), max_count);
  return tr_call_output_variant(call, *out_list);
}

tr_status_t tr_list_put(const tr_call_t *call, tr_variant_t *list, int64_t index, tr_tensor_t *element) {
  TR_REQUIRE(index >= 0 && index < INT32_MAX, "%" PRId64 " is not an index of a list", index);
  if (index >= list->count) TR_TRY(tr_variant_resize(list, tr_call_memory(call), index + 1));
  return tr_variant_set_item(list, index, element);
}

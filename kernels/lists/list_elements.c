// The TensorList ops that make a list or touch one element.
#include "kernels/common/convert.h"
#include "kernels/lists/family.h"
#include "kernels/lists/list.h"

static tr_status_t create_with_element_dtype(const tr_setup_t *setup, void *state) {
  *(tr_dtype_t *)state = tr_attr_dtype(setup->node, "element_dtype");
  return TR_OK;
}

static tr_dtype_t dtype_of(const tr_call_t *call) { return *(const tr_dtype_t *)call->state; }

static tr_status_t make_empty(tr_call_t *call) {
  int64_t max_count;
  TR_TRY(tr_read_int(&call->inputs[1], "max_num_elements", &max_count));
  tr_variant_t *list;
  return tr_call_output_list(call, dtype_of(call), &call->inputs[0], max_count, &list);
}

static tr_status_t resize_to_input(const tr_call_t *call, tr_variant_t *list) {
  int64_t count;
  TR_TRY(tr_read_int(&call->inputs[1], "the size", &count));
  TR_REQUIRE(count >= 0, "a list cannot have %" PRId64 " elements", count);
  return tr_variant_resize(list, tr_call_memory(call), count);
}

static double resize_work(const tr_call_t *call) { return tr_product_of_ints(&call->inputs[1]) * sizeof(tr_tensor_t); }

static tr_status_t reserve(tr_call_t *call) {
  tr_variant_t *list;
  TR_TRY(tr_call_output_list(call, dtype_of(call), &call->inputs[0], -1, &list));
  return resize_to_input(call, list);
}

static tr_status_t resize(tr_call_t *call) {
  const tr_variant_t *input;
  TR_TRY(tr_call_variant(call, TR_TENSOR_LIST_NAME, &input));
  tr_variant_t *list;
  TR_TRY(tr_call_change_variant(call, &list));
  return resize_to_input(call, list);
}

static tr_status_t length(tr_call_t *call) {
  const tr_variant_t *list;
  TR_TRY(tr_call_variant(call, TR_TENSOR_LIST_NAME, &list));
  call->outputs[0] = tr_tensor_scalar(TR_INT32, &(int32_t){(int32_t)list->count});
  return TR_OK;
}

static tr_status_t element_shape(tr_call_t *call) {
  const tr_variant_t *list;
  TR_TRY(tr_call_variant(call, TR_TENSOR_LIST_NAME, &list));
  TR_AUTO_TENSOR shape = tr_tensor_scalar(TR_INT64, &(int64_t){-1});
  if (tr_tensor_list_shape(list).rank >= 0) TR_TRY(tr_shape_to_vector(tr_tensor_list_shape(list), &shape));
  return tr_call_convert(call, &shape, dtype_of(call), &call->outputs[0]);
}

// Gives the list of the first input to be changed, once it is clear that `element` may go into it.
static tr_status_t open_for(tr_call_t *call, const tr_tensor_t *element, tr_variant_t **out_list) {
  const tr_variant_t *input;
  TR_TRY(tr_call_variant(call, TR_TENSOR_LIST_NAME, &input));
  TR_TRY(tr_list_check_element(input, element->dtype, tr_tensor_shape(element)));
  return tr_call_change_variant(call, out_list);
}

// A list that is shared has to be copied.
static double change_work(const tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  const tr_variant_t *list = input->count ? (const tr_variant_t *)tr_tensor_object(input, 0) : NULL;
  bool is_shared = list && !(tr_tensor_is_writable(input) && tr_is_sole_owner(&list->object));
  return is_shared ? (double)list->count * TR_LIST_ELEMENT_WORK : 0;
}

static tr_status_t push_back(tr_call_t *call) {
  tr_variant_t *list;
  TR_TRY(open_for(call, &call->inputs[1], &list));
  int64_t max_count = tr_tensor_list_header(list)->max_count;
  TR_REQUIRE(max_count == -1 || list->count < max_count, "the list is full: max_num_elements is %" PRId64, max_count);
  return tr_list_put(call, list, list->count, &call->inputs[1]);
}

static tr_status_t create_set_item(const tr_setup_t *setup, void *state) {
  *(bool *)state = tr_attr_bool(setup->node, "resize_if_index_out_of_bounds");
  return TR_OK;
}

static tr_status_t set_item(tr_call_t *call) {
  int64_t index;
  TR_TRY(tr_read_int(&call->inputs[1], "index", &index));
  tr_variant_t *list;
  TR_TRY(open_for(call, &call->inputs[2], &list));
  if (!*(const bool *)call->state) TR_TRY(tr_list_check_index(list, index));
  return tr_list_put(call, list, index, &call->inputs[2]);
}

// What stands for an element that is not set. If `may_infer`, the elements that are set help to determine its shape.
static tr_status_t make_zeros(const tr_call_t *call, const tr_variant_t *list, bool may_infer, tr_tensor_t *out_zeros) {
  tr_dims_t shape;
  TR_TRY(tr_list_merged_shape(list, &call->inputs[call->input_count - 1], &shape));
  if (may_infer && !tr_shape_is_known(tr_dims_shape(&shape))) {
    for (int64_t i = 0; i < list->count; i++) {
      if (tr_tensor_is_set(&list->items[i])) TR_TRY(tr_dims_merge(&shape, tr_tensor_shape(&list->items[i])));
    }
  }
  TR_REQUIRE(tr_shape_is_known(tr_dims_shape(&shape)), "the element is not set, and its shape %s is not fully defined",
             TR_SHAPE_TEXT(tr_dims_shape(&shape)));
  return tr_tensor_create_zeros(tr_call_memory(call), dtype_of(call), tr_dims_shape(&shape), out_zeros);
}

static tr_status_t get_item(tr_call_t *call) {
  const tr_variant_t *list;
  TR_TRY(tr_call_list(call, dtype_of(call), &list));
  int64_t index;
  TR_TRY(tr_read_int(&call->inputs[1], "index", &index));
  TR_TRY(tr_list_check_index(list, index));
  if (!tr_tensor_is_set(&list->items[index])) return make_zeros(call, list, true, &call->outputs[0]);
  tr_tensor_share(&list->items[index], &call->outputs[0]);
  return TR_OK;
}

static tr_status_t pop_back(tr_call_t *call) {
  const tr_variant_t *input;
  TR_TRY(tr_call_list(call, dtype_of(call), &input));
  TR_REQUIRE(input->count > 0, "cannot pop from an empty list");
  tr_variant_t *list;
  TR_TRY(tr_call_change_variant(call, &list));
  tr_tensor_move(&list->items[--list->count], &call->outputs[1]);
  return tr_tensor_is_set(&call->outputs[1]) ? TR_OK : make_zeros(call, list, false, &call->outputs[1]);
}

#define WITH_ELEMENT_DTYPE .state_size = sizeof(tr_dtype_t), .create = create_with_element_dtype

const tr_kernel_def_t tr_list_element_kernels[] = {
    {"EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> (handle: variant); element_dtype: type; "
     "shape_type: {int32, int64}",
     WITH_ELEMENT_DTYPE, .compute = make_empty},
    {"TensorListReserve(element_shape: shape_type, num_elements: int32) -> (handle: variant); element_dtype: type; "
     "shape_type: {int32, int64}",
     WITH_ELEMENT_DTYPE, .compute = reserve, .work = resize_work},
    {"TensorListResize(input_handle: variant, size: int32) -> (output_handle: variant)", .compute = resize,
     .work = resize_work},
    {"TensorListLength(input_handle: variant) -> (length: int32)", .compute = length},
    {"TensorListElementShape(input_handle: variant) -> (element_shape: shape_type); shape_type: {int32, int64}",
     TR_WITH_OUTPUT_DTYPE, .compute = element_shape},
    {"TensorListPushBack(input_handle: variant, tensor: element_dtype) -> (output_handle: variant); element_dtype: "
     "type",
     .compute = push_back, .work = change_work},
    {"TensorListPopBack(input_handle: variant, element_shape: int32) -> (output_handle: variant, "
     "tensor: element_dtype); element_dtype: type",
     WITH_ELEMENT_DTYPE, .compute = pop_back, .work = change_work},
    {"TensorListGetItem(input_handle: variant, index: int32, element_shape: int32) -> (item: element_dtype); "
     "element_dtype: type",
     WITH_ELEMENT_DTYPE, .compute = get_item},
    {"TensorListSetItem(input_handle: variant, index: int32, item: element_dtype) -> (output_handle: variant); "
     "element_dtype: type; resize_if_index_out_of_bounds: bool = false",
     .state_size = sizeof(bool), .create = create_set_item, .compute = set_item, .work = change_work},
    {0},
};

// The TensorList ops that go between a list and a tensor of many elements.
#include "kernels/lists/family.h"
#include "kernels/lists/joining.h"
#include "kernels/lists/list.h"

// Shares each row of `batch` with the list, at its index in `indices`, or at its own if that is NULL.
static tr_status_t scatter_rows(const tr_call_t *call, tr_variant_t *list, const tr_tensor_t *batch,
                                const tr_tensor_t *indices) {
  TR_TRY(tr_check_min_rank(batch, "tensor", 1));
  TR_TRY(tr_list_check_element(list, batch->dtype, tr_row_shape(batch)));
  int64_t rows = tr_row_count(batch);
  TR_TRY(indices ? tr_check_shape(indices, "indices", TR_SHAPE(rows))
                 : tr_variant_resize(list, tr_call_memory(call), rows));
  for (int64_t row = 0; row < rows; row++) {
    TR_AUTO_TENSOR element = {0};
    TR_TRY(tr_batch_row(batch, row, &element));
    TR_TRY(tr_list_put(call, list, indices ? tr_tensor_int(indices, row) : row, &element));
  }
  return TR_OK;
}

static double rows_work(const tr_call_t *call) {
  const tr_tensor_t *batch = &call->inputs[0];
  double reserved = call->input_count == 4 ? tr_product_of_ints(&call->inputs[3]) : 0;
  return TR_MAX(batch->rank ? (double)tr_row_count(batch) : 0, reserved) * TR_LIST_ELEMENT_WORK;
}

static tr_status_t from_tensor(tr_call_t *call) {
  tr_variant_t *list;
  TR_TRY(tr_call_output_list(call, call->inputs[0].dtype, &call->inputs[1], -1, &list));
  return scatter_rows(call, list, &call->inputs[0], NULL);
}

static tr_status_t scatter(tr_call_t *call) {
  const tr_tensor_t *indices = &call->inputs[1];
  int64_t count = -1;
  if (call->input_count == 4) TR_TRY(tr_read_int(&call->inputs[3], "num_elements", &count));
  TR_REQUIRE(count >= -1, "a list cannot have %" PRId64 " elements", count);
  tr_variant_t *list;
  TR_TRY(tr_call_output_list(call, call->inputs[0].dtype, &call->inputs[2], -1, &list));
  TR_TRY(tr_variant_resize(list, tr_call_memory(call), TR_MAX(count, 0)));
  for (int64_t i = 0; count >= 0 && i < indices->count; i++)
    TR_TRY(tr_list_check_index(list, tr_tensor_int(indices, i)));
  return scatter_rows(call, list, &call->inputs[0], indices);
}

static tr_status_t scatter_into(tr_call_t *call) {
  const tr_variant_t *input;
  TR_TRY(tr_call_variant(call, TR_TENSOR_LIST_NAME, &input));
  tr_variant_t *list;
  TR_TRY(tr_call_change_variant(call, &list));
  return scatter_rows(call, list, &call->inputs[1], &call->inputs[2]);
}

// The shape of the rows of elements that have `shape`.
static tr_status_t drop_first_dimension(tr_shape_t shape, tr_dims_t *out_shape) {
  TR_REQUIRE(shape.rank != 0, "the elements must be at least vectors, but are scalars");
  tr_dims_set(out_shape, shape.rank < 0 ? shape : tr_shape_part(shape, 1, shape.rank));
  return TR_OK;
}

static tr_status_t split(tr_call_t *call) {
  const tr_tensor_t *batch = &call->inputs[0], *lengths = &call->inputs[2];
  tr_variant_t *list;
  TR_TRY(tr_call_output_list(call, batch->dtype, &call->inputs[1], -1, &list));
  tr_dims_t row_shape;
  TR_TRY(drop_first_dimension(tr_tensor_list_shape(list), &row_shape));
  TR_TRY(tr_batch_check_lengths(batch, lengths));
  TR_TRY(tr_dims_merge(&row_shape, tr_row_shape(batch)));
  for (int64_t i = 0, first = 0; i < lengths->count; first += tr_tensor_int(lengths, i++)) {
    TR_AUTO_TENSOR element = {0};
    TR_TRY(tr_batch_rows(batch, first, tr_tensor_int(lengths, i), &element));
    TR_TRY(tr_list_put(call, list, i, &element));
  }
  return TR_OK;
}

// Takes the first element for typical, and one that is not set for large.
static double join_work(const tr_call_t *call) {
  enum { UNKNOWN_ELEMENT_WORK = 10000 };
  const tr_variant_t *list = call->inputs[0].count ? (const tr_variant_t *)tr_tensor_object(&call->inputs[0], 0) : NULL;
  if (!list || !list->count) return 0;
  double size = tr_tensor_is_set(list->items) ? (double)list->items->count : UNKNOWN_ELEMENT_WORK;
  return (size + TR_LIST_ELEMENT_WORK) * (double)TR_MAX(list->count, call->inputs[call->input_count > 1].count);
}

typedef struct {
  tr_dtype_t dtype;
  int64_t expected_count;   // Or -1.
  tr_dims_t element_shape;  // For the version of Concat that has it as an attr.
} joiner_t;

static tr_status_t create_joiner(const tr_setup_t *setup, void *state) {
  joiner_t *joiner = state;
  const tr_node_t *node = setup->node;
  joiner->dtype = tr_attr_dtype(node, "element_dtype");
  joiner->expected_count = tr_op_find_attr(node->op, "num_elements") ? tr_attr_int(node, "num_elements") : -1;
  if (!tr_op_find_attr(node->op, "element_shape")) return TR_OK;
  return tr_read_shape_attr(node, "element_shape", &joiner->element_shape);
}

// Serves Gather too, which has indices before the shape.
static tr_status_t stack(tr_call_t *call) {
  const joiner_t *joiner = call->state;
  const tr_variant_t *list;
  TR_TRY(tr_call_list(call, joiner->dtype, &list));
  TR_REQUIRE(joiner->expected_count == -1 || joiner->expected_count == list->count,
             "expected a list of %" PRId64 " elements, not of %" PRId64, joiner->expected_count, list->count);
  const tr_tensor_t *indices = call->input_count == 3 ? &call->inputs[1] : NULL;
  for (int64_t i = 0; indices && i < indices->count; i++) TR_TRY(tr_list_check_index(list, tr_tensor_int(indices, i)));
  tr_dims_t shape;
  TR_TRY(tr_list_merged_shape(list, &call->inputs[call->input_count - 1], &shape));
  return tr_stack_elements(call, joiner->dtype, &shape, list->items, list->count, indices);
}

// The first dimension of all the elements that are set, or -1 if they have none in common.
static int64_t common_length(const tr_variant_t *list) {
  int64_t length = -1;
  for (int64_t i = 0; i < list->count; i++) {
    const tr_tensor_t *item = &list->items[i];
    if (!tr_tensor_is_set(item) || item->rank == 0) continue;
    if (length >= 0 && length != tr_row_count(item)) return -1;
    length = tr_row_count(item);
  }
  return length;
}

static tr_status_t concatenate(tr_call_t *call) {
  const joiner_t *joiner = call->state;
  const tr_tensor_t *given_lengths = call->input_count == 3 ? &call->inputs[2] : NULL;
  const tr_variant_t *list;
  TR_TRY(tr_call_list(call, joiner->dtype, &list));
  tr_dims_t shape, row_shape;
  tr_dims_set(&shape, tr_dims_shape(&joiner->element_shape));
  TR_TRY(given_lengths ? tr_list_merged_shape(list, &call->inputs[1], &shape)
                       : tr_dims_merge(&shape, tr_tensor_list_shape(list)));
  TR_TRY(drop_first_dimension(tr_dims_shape(&shape), &row_shape));
  int64_t usual_length = shape.rank > 0 ? shape.dims[0] : -1;
  if (usual_length < 0 && !(given_lengths && given_lengths->count)) usual_length = common_length(list);

  TR_TRY(tr_call_output(call, 1, TR_INT64, TR_SHAPE(list->count)));
  int64_t *lengths = tr_tensor_data(&call->outputs[1]);
  for (int64_t i = 0; i < list->count; i++) {
    const tr_tensor_t *item = &list->items[i];
    lengths[i] = !tr_tensor_is_set(item) ? usual_length : item->rank ? tr_row_count(item) : 0;
    if (lengths[i] >= 0) continue;
    TR_REQUIRE(given_lengths && i < given_lengths->count,
               "element %" PRId64 " is not set, and nothing gives its first dimension", i);
    lengths[i] = tr_tensor_int(given_lengths, i);
  }
  return tr_concatenate_elements(call, joiner->dtype, &row_shape, list->items);
}

// Element `index` of the first output, as a list that may be changed.
static tr_status_t own_list(tr_call_t *call, int64_t index, tr_variant_t **out_list) {
  const tr_variant_t *shared;
  TR_TRY(tr_variant_at(&call->outputs[0], index, TR_TENSOR_LIST_NAME, &shared));
  return tr_tensor_own_variant(tr_call_memory(call), &call->outputs[0], index, out_list);
}

static tr_status_t push_back_batch(tr_call_t *call) {
  const tr_tensor_t *batch = &call->inputs[1];
  TR_TRY(tr_check_min_rank(batch, "tensor", 1));
  TR_TRY(tr_check_shape(&call->inputs[0], "input_handles", TR_SHAPE(tr_row_count(batch))));
  TR_TRY(tr_call_pass_variants(call));
  for (int64_t i = 0; i < tr_row_count(batch); i++) {
    tr_variant_t *list;
    TR_TRY(own_list(call, i, &list));
    TR_TRY(tr_list_check_element(list, batch->dtype, tr_row_shape(batch)));
    TR_AUTO_TENSOR element = {0};
    TR_TRY(tr_batch_row(batch, i, &element));
    TR_TRY(tr_list_put(call, list, list->count, &element));
  }
  return TR_OK;
}

static tr_status_t append_list(const tr_call_t *call, tr_variant_t *list, const tr_variant_t *more) {
  tr_dtype_t dtype = ((const joiner_t *)call->state)->dtype;
  TR_TRY(tr_list_check_dtype(list, dtype));
  TR_TRY(tr_list_check_dtype(more, dtype));
  TR_REQUIRE(tr_shape_equal(tr_tensor_list_shape(list), tr_tensor_list_shape(more)),
             "the lists have the element shapes %s and %s", TR_SHAPE_TEXT(tr_tensor_list_shape(list)),
             TR_SHAPE_TEXT(tr_tensor_list_shape(more)));
  for (int64_t i = 0; i < more->count; i++) {
    TR_AUTO_TENSOR element = {0};
    tr_tensor_share(&more->items[i], &element);
    TR_TRY(tr_list_put(call, list, list->count, &element));
  }
  return TR_OK;
}

static tr_status_t concatenate_lists(tr_call_t *call) {
  TR_TRY(tr_check_shape(&call->inputs[1], "input_b", tr_tensor_shape(&call->inputs[0])));
  TR_TRY(tr_call_pass_variants(call));
  for (int64_t i = 0; i < call->inputs[1].count; i++) {
    tr_variant_t *list;
    const tr_variant_t *more;
    TR_TRY(own_list(call, i, &list));
    TR_TRY(tr_variant_at(&call->inputs[1], i, TR_TENSOR_LIST_NAME, &more));
    TR_TRY(append_list(call, list, more));
  }
  return TR_OK;
}

#define JOINER .state_size = sizeof(joiner_t), .create = create_joiner, .work = join_work
#define GIVES_LIST " -> (output_handle: variant); element_dtype: type"
#define SHAPE_TYPE "; shape_type: {int32, int64}"

const tr_kernel_def_t tr_list_tensor_kernels[] = {
    {"TensorListFromTensor(tensor: element_dtype, element_shape: shape_type)" GIVES_LIST SHAPE_TYPE,
     .compute = from_tensor, .work = rows_work},
    {"TensorListScatter(tensor: element_dtype, indices: int32, element_shape: shape_type)" GIVES_LIST SHAPE_TYPE,
     .compute = scatter, .work = rows_work},
    {"TensorListScatterV2(tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: "
     "int32)" GIVES_LIST SHAPE_TYPE,
     .compute = scatter, .work = rows_work},
    {"TensorListScatterIntoExistingList(input_handle: variant, tensor: element_dtype, indices: int32)" GIVES_LIST,
     .compute = scatter_into},
    {"TensorListSplit(tensor: element_dtype, element_shape: shape_type, lengths: int64)" GIVES_LIST SHAPE_TYPE,
     .compute = split},
    {"TensorListStack(input_handle: variant, element_shape: int32) -> (tensor: element_dtype); element_dtype: type; "
     "num_elements: int = -1",
     JOINER, .compute = stack},
    {"TensorListGather(input_handle: variant, indices: int32, element_shape: int32) -> (values: element_dtype); "
     "element_dtype: type",
     JOINER, .compute = stack},
    {"TensorListConcat(input_handle: variant) -> (tensor: element_dtype, lengths: int64); element_dtype: type; "
     "element_shape: shape = ?",
     JOINER, .compute = concatenate},
    {"TensorListConcatV2(input_handle: variant, element_shape: shape_type, leading_dims: int64) -> "
     "(tensor: element_dtype, lengths: int64); element_dtype: type" SHAPE_TYPE,
     JOINER, .compute = concatenate},
    {"TensorListPushBackBatch(input_handles: variant, tensor: element_dtype) -> (output_handles: variant); "
     "element_dtype: type",
     .compute = push_back_batch},
    {"TensorListConcatLists(input_a: variant, input_b: variant) -> (output: variant); element_dtype: type", JOINER,
     .compute = concatenate_lists},
    {0},
};

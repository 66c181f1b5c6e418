// Ops that make a tensor from one or two values.
#include "kernels/array/tables.h"
#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/common/strided.h"
#include "tensor/tensor_map.h"

static double work_of_shape(const tr_call_t *call) { return tr_product_of_ints(&call->inputs[0]); }

static tr_status_t fill(tr_call_t *call) {
  const tr_tensor_t *value = &call->inputs[1];
  TR_REQUIRE(value->rank <= 1 && value->count == 1, "value must be a scalar, but has shape %s",
             TR_TENSOR_SHAPE_TEXT(value));
  tr_dims_t shape;
  TR_TRY(tr_read_int_or_ints(&call->inputs[0], "dims", &shape));
  TR_TRY(tr_call_output(call, 0, value->dtype, tr_dims_shape(&shape)));
  tr_fill(call, &call->outputs[0], value);
  return TR_OK;
}

// Zeros whatever `init` says, so that no former contents of the memory get out.
static tr_status_t empty(tr_call_t *call) {
  tr_dims_t shape;
  TR_TRY(tr_read_shape(&call->inputs[0], "shape", &shape));
  return tr_tensor_create_zeros(tr_call_memory(call), *(const tr_dtype_t *)call->state, tr_dims_shape(&shape),
                                &call->outputs[0]);
}

// The caller releases `out_zeros` even on failure.
// NOLINTNEXTLINE(misc-no-recursion): variants nest at most TR_MAX_VARIANT_DEPTH deep.
static tr_status_t make_zeros_like(tr_memory_t *memory, const tr_tensor_t *model, tr_tensor_t *out_zeros) {
  TR_TRY(tr_tensor_create_zeros(memory, model->dtype, tr_tensor_shape(model), out_zeros));
  for (int64_t i = 0; model->dtype == TR_VARIANT && i < model->count; i++) {
    const tr_variant_t *variant = (const tr_variant_t *)tr_tensor_object(model, i);
    if (!variant) continue;
    bool is_map = strcmp(variant->type_name, TR_TENSOR_MAP_NAME) == 0;  // The zero of maps has no keys.
    tr_variant_t *zeros = tr_variant_create(variant->type_name, variant->metadata, 0);
    if (!zeros) return tr_out_of_memory();
    tr_tensor_set_object(out_zeros, i, &zeros->object);
    TR_TRY(tr_variant_resize(zeros, memory, is_map ? 0 : variant->count));
    for (int64_t item = 0; item < zeros->count; item++) {
      if (!tr_tensor_is_set(&variant->items[item])) continue;
      TR_AUTO_TENSOR item_zeros = {0};
      TR_TRY(make_zeros_like(memory, &variant->items[item], &item_zeros));
      TR_TRY(tr_variant_set_item(zeros, item, &item_zeros));
    }
  }
  return TR_OK;
}

static tr_status_t zeros_like(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  if (tr_dtype_in(input->dtype, TR_OBJECTS)) return make_zeros_like(tr_call_memory(call), input, &call->outputs[0]);
  TR_TRY(tr_call_output_like(call, 0, 0));
  tr_fill_zeros(call, &call->outputs[0]);
  return TR_OK;
}

static tr_status_t ones_like(tr_call_t *call) {
  tr_tensor_t one = {.dtype = call->inputs[0].dtype, .count = 1};
  tr_convert(call->context->device->isa, one.dtype, tr_tensor_data(&one), TR_FLOAT, &(float){1}, 1);
  TR_TRY(tr_call_output_like(call, 0, 0));
  tr_fill(call, &call->outputs[0], &one);
  return TR_OK;
}

static tr_status_t create_one_hot(const tr_setup_t *setup, void *state) {
  *(int64_t *)state = tr_attr_int(setup->node, "axis");
  return TR_OK;
}

static double one_hot_work(const tr_call_t *call) {
  return (double)call->inputs[0].count * tr_product_of_ints(&call->inputs[1]);
}

static tr_status_t one_hot(tr_call_t *call) {
  const tr_tensor_t *indices = &call->inputs[0];
  const tr_tensor_t *on_value = &call->inputs[2];
  int64_t axis = *(const int64_t *)call->state;
  TR_REQUIRE(axis >= -1 && axis <= indices->rank, "axis is %" PRId64 ", which is not in [-1, %d]", axis, indices->rank);
  if (axis < 0) axis = indices->rank;
  int64_t depth;
  TR_TRY(tr_read_int(&call->inputs[1], "depth", &depth));
  TR_TRY(tr_check_rank(on_value, "on_value", 0));
  TR_TRY(tr_check_rank(&call->inputs[3], "off_value", 0));
  tr_dims_t shape;
  TR_TRY(tr_dims_with_axis(tr_tensor_shape(indices), (int)axis, depth, &shape));
  TR_TRY(tr_call_output(call, 0, on_value->dtype, tr_dims_shape(&shape)));
  tr_tensor_t *output = &call->outputs[0];
  tr_fill(call, output, &call->inputs[3]);

  int64_t inner = tr_shape_product(tr_tensor_shape(indices), (int)axis, indices->rank);
  for (int64_t first = 0; first < indices->count; first += inner) {
    for (int64_t i = 0; i < inner; i++) {
      int64_t index = tr_tensor_int(indices, first + i);
      if (index < 0 || index >= depth) continue;
      tr_elements_copy(output->dtype, tr_tensor_element(output, first * depth + index * inner + i),
                       tr_tensor_data(on_value), 1);
    }
  }
  return TR_OK;
}

const tr_kernel_def_t tr_fill_kernels[] = {
    {"Fill(dims: index_type, value: T) -> (output: T); T: type; index_type: {int32, int64} = int32", .compute = fill,
     .work = work_of_shape},
    {"stateful Empty(shape: int32) -> (output: dtype); dtype: type; init: bool = false",
     .state_size = sizeof(tr_dtype_t), .create = tr_create_with_output_dtype, .compute = empty, .work = work_of_shape},
    {"ZerosLike(x: T) -> (y: T); T: type", .compute = zeros_like},
    {"OnesLike(x: T) -> (y: T); T: {bool, numbers}", .compute = ones_like},
    {"OneHot(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T); axis: int = -1; T: type; "
     "TI: {uint8, int8, int32, int64} = int64",
     .state_size = sizeof(int64_t), .create = create_one_hot, .compute = one_hot, .work = one_hot_work},
    {0},
};

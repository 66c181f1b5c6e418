// The elementwise ops of three operands.
#include "kernels/common/arguments.h"
#include "kernels/math/driver.h"
#include "kernels/math/family.h"
#include "tensor/elements.h"

static tr_status_t broadcast_inputs(tr_call_t *call, tr_shape_t first_shape) {
  tr_shape_t shapes[] = {first_shape, tr_tensor_shape(&call->inputs[1]), tr_tensor_shape(&call->inputs[2])};
  TR_TRY(tr_elementwise_broadcast(call, call->state, shapes));
  tr_elements_retain_all(call->outputs);
  return TR_OK;
}

static tr_status_t check_scalars_or(const tr_call_t *call, const tr_tensor_t *whole) {
  for (const tr_tensor_t *input = call->inputs; input < call->inputs + call->input_count; input++) {
    TR_REQUIRE(input->rank == 0 || tr_shape_equal(tr_tensor_shape(input), tr_tensor_shape(whole)),
               "input %td must be a scalar or have shape %s, but has %s", input - call->inputs,
               TR_TENSOR_SHAPE_TEXT(whole), TR_TENSOR_SHAPE_TEXT(input));
  }
  return TR_OK;
}

static tr_status_t compute_clip(tr_call_t *call) {
  TR_TRY(check_scalars_or(call, call->inputs));
  return broadcast_inputs(call, tr_tensor_shape(call->inputs));
}

static tr_status_t compute_betainc(tr_call_t *call) {
  const tr_tensor_t *whole = call->inputs;
  while (whole->rank == 0 && whole < &call->inputs[2]) whole++;
  TR_TRY(check_scalars_or(call, whole));
  return broadcast_inputs(call, tr_tensor_shape(call->inputs));
}

// Selecting only moves bytes, so one loop serves all dtypes of a size.
static tr_status_t create_select(const tr_setup_t *setup, void *state) {
  static const tr_dtype_t of_size[] = {
      [1] = TR_BOOL, [2] = TR_INT16, [4] = TR_INT32, [8] = TR_INT64, [16] = TR_COMPLEX128};
  tr_elementwise_t *op = state;
  tr_dtype_t dtype = tr_attr_dtype(setup->node, "T");
  TR_TRY(tr_elementwise_init(op, setup->device->isa, "SelectV2", of_size[tr_dtype_size(dtype)]));
  op->result_dtype = dtype;
  op->operand_sizes[0] = 1;
  return TR_OK;
}

static tr_status_t compute_select_v2(tr_call_t *call) {
  const tr_tensor_t *condition = call->inputs;
  if (condition->rank || !tr_shape_equal(tr_tensor_shape(&call->inputs[1]), tr_tensor_shape(&call->inputs[2]))) {
    return broadcast_inputs(call, tr_tensor_shape(condition));
  }
  tr_tensor_move(&call->inputs[tr_tensor_int(condition, 0) ? 1 : 2], call->outputs);
  return TR_OK;
}

static tr_status_t compute_select(tr_call_t *call) {
  const tr_tensor_t *condition = call->inputs;
  tr_shape_t shape = tr_tensor_shape(&call->inputs[1]);
  TR_TRY(tr_check_shape(&call->inputs[2], "e", shape));
  if (condition->rank == 0) return compute_select_v2(call);
  bool picks_rows = condition->rank == 1 && shape.rank > 1;
  TR_TRY(tr_check_shape(condition, "condition", picks_rows ? tr_shape_part(shape, 0, 1) : shape));
  tr_dims_t padded;
  tr_dims_set(&padded, tr_tensor_shape(condition));
  while (padded.rank < shape.rank) padded.dims[padded.rank++] = 1;
  return broadcast_inputs(call, tr_dims_shape(&padded));
}

const tr_kernel_def_t tr_ternary_kernels[] = {
    TR_ELEMENTWISE_KERNEL(compute_clip,
                          "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T); T: {numbers}"),
    TR_ELEMENTWISE_KERNEL(compute_betainc, "Betainc(a: T, b: T, x: T) -> (z: T); T: {float, double}"),
    {.signature = "Select(condition: bool, t: T, e: T) -> (output: T); T: type",
     .state_size = sizeof(tr_elementwise_t),
     .create = create_select,
     .compute = compute_select},
    {.signature = "SelectV2(condition: bool, t: T, e: T) -> (output: T); T: type",
     .state_size = sizeof(tr_elementwise_t),
     .create = create_select,
     .compute = compute_select_v2,
     .work = tr_elementwise_work},
    {0},
};

// Broadcasting of shapes that are given as tensors.
#include "kernels/common/arguments.h"
#include "kernels/common/broadcast.h"
#include "kernels/common/convert.h"
#include "kernels/math/family.h"

static tr_status_t read_shapes(const tr_call_t *call, tr_dims_t shapes[2], tr_dims_t *out_result) {
  TR_TRY(tr_read_ints(&call->inputs[0], "s0", &shapes[0]));
  TR_TRY(tr_read_ints(&call->inputs[1], "s1", &shapes[1]));
  out_result->rank = TR_MAX(shapes[0].rank, shapes[1].rank);
  tr_shape_t result;
  return tr_broadcast_shapes(tr_dims_shape(&shapes[0]), tr_dims_shape(&shapes[1]), out_result->dims, &result);
}

static tr_status_t output_ints(tr_call_t *call, int index, const tr_dims_t *values) {
  tr_dtype_t dtype = call->inputs->dtype;
  TR_TRY(tr_call_output(call, index, dtype, TR_SHAPE(values->rank)));
  tr_convert(TR_ISA_BASELINE, dtype, tr_tensor_data(&call->outputs[index]), TR_INT64, values->dims, values->rank);
  return TR_OK;
}

static tr_status_t compute_broadcast_args(tr_call_t *call) {
  tr_dims_t shapes[2];
  tr_dims_t result;
  TR_TRY(read_shapes(call, shapes, &result));
  return output_ints(call, 0, &result);
}

// The axes to sum each operand's gradient over: none if the shapes are equal, else all where it has no size but 1.
static tr_status_t compute_gradient_args(tr_call_t *call) {
  tr_dims_t shapes[2];
  tr_dims_t result;
  TR_TRY(read_shapes(call, shapes, &result));
  bool are_equal = tr_shape_equal(tr_dims_shape(&shapes[0]), tr_dims_shape(&shapes[1]));
  for (int k = 0; k < 2; k++) {
    int padding = result.rank - shapes[k].rank;
    tr_dims_t axes;
    axes.rank = 0;
    for (int axis = 0; axis < result.rank && !are_equal; axis++) {
      if (axis < padding || shapes[k].dims[axis - padding] == 1) axes.dims[axes.rank++] = axis;
    }
    TR_TRY(output_ints(call, k, &axes));
  }
  return TR_OK;
}

const tr_kernel_def_t tr_broadcast_args_kernels[] = {
    {.signature = "BroadcastArgs(s0: T, s1: T) -> (r0: T); T: {int32, int64} = int32",
     .compute = compute_broadcast_args},
    {.signature = "BroadcastGradientArgs(s0: T, s1: T) -> (r0: T, r1: T); T: {int32, int64} = int32",
     .compute = compute_gradient_args},
    {0},
};

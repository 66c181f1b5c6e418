// Ops that repeat a tensor.
#include "kernels/array/tables.h"
#include "kernels/common/outputs.h"
#include "kernels/common/strided.h"

static double tile_work(const tr_call_t *call) {
  return (double)call->inputs[0].count * tr_product_of_ints(&call->inputs[1]);
}

static tr_status_t tile(tr_call_t *call) {
  tr_shape_t input = tr_tensor_shape(&call->inputs[0]);
  const tr_tensor_t *multiples = &call->inputs[1];
  TR_TRY(tr_check_shape(multiples, "multiples", TR_SHAPE(input.rank)));
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape = {input.rank, dims};
  for (int i = 0; i < input.rank; i++) {
    int64_t multiple = tr_tensor_int(multiples, i);
    TR_REQUIRE(multiple >= 0 && !__builtin_mul_overflow(input.dims[i], multiple, &dims[i]),
               "cannot repeat dimension %d of shape %s %" PRId64 " times", i, TR_SHAPE_TEXT(input), multiple);
  }
  int64_t count;
  TR_TRY(tr_shape_count(shape, &count));
  if (count == 0) return tr_call_output(call, 0, call->inputs[0].dtype, shape);
  int64_t to_strides[TR_MAX_RANK];
  int64_t from_strides[TR_MAX_RANK];
  tr_shape_strides(shape, to_strides);
  tr_shape_strides(input, from_strides);
  tr_box_t box;
  tr_box_init(&box);
  for (int i = 0; i < input.rank; i++) {
    tr_box_add(&box, tr_tensor_int(multiples, i), input.dims[i] * to_strides[i], 0);
    tr_box_add(&box, input.dims[i], to_strides[i], from_strides[i]);
  }
  return tr_box_extract(call, &box, &call->inputs[0], 0, shape, &call->outputs[0]);
}

static double broadcast_work(const tr_call_t *call) { return tr_product_of_ints(&call->inputs[1]); }

static tr_status_t broadcast_to(tr_call_t *call) {
  tr_dims_t shape;
  TR_TRY(tr_read_shape(&call->inputs[1], "shape", &shape));
  int64_t strides[TR_MAX_RANK];
  TR_TRY(tr_stretch_strides(tr_tensor_shape(&call->inputs[0]), tr_dims_shape(&shape), strides));
  tr_box_t box;
  tr_box_of_shape(tr_dims_shape(&shape), NULL, strides, &box);
  return tr_box_extract(call, &box, &call->inputs[0], 0, tr_dims_shape(&shape), &call->outputs[0]);
}

const tr_kernel_def_t tr_tile_kernels[] = {
    {"Tile(input: T, multiples: Tmultiples) -> (output: T); T: type; Tmultiples: {int32, int64} = int32",
     .compute = tile, .work = tile_work},
    {"BroadcastTo(input: T, shape: Tidx) -> (output: T); T: type; Tidx: {int32, int64} = int32",
     .compute = broadcast_to, .work = broadcast_work},
    {0},
};

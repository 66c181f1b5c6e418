// Reductions and softmax over the entries that a sparse tensor has. The cells that it lacks take no part.
#include <math.h>

#include "kernels/common/convert.h"
#include "kernels/common/strided.h"
#include "kernels/sparse/combine.h"
#include "kernels/sparse/family.h"
#include "kernels/sparse/sort.h"
#include "kernels/sparse/sparse.h"

static tr_status_t create_reduction(const tr_setup_t *setup, void *keeps_dims) {
  *(bool *)keeps_dims = tr_attr_bool(setup->node, "keep_dims");
  return TR_OK;
}

// Gives the shape of the result, and for each entry the index of the result's cell that it goes into.
static tr_status_t project(const tr_call_t *call, tr_dims_t *out_shape, tr_tensor_t *out_indices) {
  const tr_tensor_t *axes = &call->inputs[3];
  tr_sparse_t sparse;
  TR_TRY(tr_sparse_of(call->inputs, &sparse));
  TR_TRY(tr_check_rank_between(axes, "reduction_axes", 0, 1));
  bool is_reduced[TR_MAX_RANK] = {0};
  for (int64_t i = 0; i < axes->count; i++) {
    int axis = 0;
    TR_TRY(tr_wrap_axis(tr_tensor_int(axes, i), sparse.rank, "a reduction axis", &axis));
    is_reduced[axis] = true;
  }
  bool keeps_dims = *(bool *)call->state;
  out_shape->rank = 0;
  for (int axis = 0; axis < sparse.rank; axis++) {
    if (keeps_dims || !is_reduced[axis]) out_shape->dims[out_shape->rank++] = is_reduced[axis] ? 1 : sparse.dims[axis];
  }
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(sparse.count, out_shape->rank), out_indices));
  int64_t *to = tr_int64s(out_indices);
  for (int64_t i = 0; i < sparse.count; i++) {
    for (int axis = 0; axis < sparse.rank; axis++) {
      if (keeps_dims || !is_reduced[axis]) *to++ = is_reduced[axis] ? 0 : tr_sparse_index(&sparse, i)[axis];
    }
  }
  return TR_OK;
}

// Reduces each value into the element of a new tensor that `positions` names.
static tr_status_t reduce_values(const tr_call_t *call, const tr_tensor_t *positions, tr_shape_t shape,
                                 tr_tensor_t *out_result) {
  tr_combine_t operation = *(const tr_combine_t *)call->def->data;
  tr_dtype_t dtype = call->inputs[1].dtype;
  TR_AUTO_TENSOR values = {0};
  TR_AUTO_TENSOR result = {0};
  TR_TRY(tr_call_convert(call, &call->inputs[1], tr_working_dtype(dtype), &values));
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), values.dtype, shape, &result));
  if (operation == TR_COMBINE_MAXIMUM) TR_TRY(tr_combine(TR_COMBINE_ASSIGN, &result, tr_int64s(positions), &values));
  TR_TRY(tr_combine(operation, &result, tr_int64s(positions), &values));
  return tr_call_convert(call, &result, dtype, out_result);
}

static tr_status_t reduce_to_dense(tr_call_t *call) {
  tr_dims_t shape;
  TR_AUTO_TENSOR indices = {0};
  TR_AUTO_TENSOR offsets = {0};
  TR_TRY(project(call, &shape, &indices));
  tr_sparse_t projected = {&indices, NULL, call->inputs[1].count, shape.rank, shape.dims};
  TR_TRY(tr_sparse_dense_offsets(call, &projected, &offsets));
  return reduce_values(call, &offsets, tr_dims_shape(&shape), &call->outputs[0]);
}

static double reduce_to_dense_work(const tr_call_t *call) {
  const tr_tensor_t *shape = &call->inputs[2];
  const tr_tensor_t *axes = &call->inputs[3];
  double cells = 1;
  for (int64_t i = 0; i < TR_MIN(shape->count, TR_MAX_RANK); i++) {
    bool is_reduced = false;
    for (int64_t j = 0; j < TR_MIN(axes->count, shape->count); j++) {
      is_reduced |= tr_tensor_int(axes, j) == i || tr_tensor_int(axes, j) == i - shape->count;
    }
    if (!is_reduced) cells *= (double)tr_int64s(shape)[i];
  }
  return cells + tr_sparse_work(call);
}

static tr_status_t reduce_to_sparse(tr_call_t *call) {
  tr_dims_t shape;
  TR_AUTO_TENSOR indices = {0};
  TR_AUTO_TENSOR sorted = {0};
  TR_AUTO_TENSOR groups = {0};
  TR_TRY(project(call, &shape, &indices));
  tr_keys_t keys = tr_keys_of_matrix(&indices);
  TR_TRY(tr_keys_sort(call, keys, &sorted));
  TR_TRY(tr_call_int64s(call, keys.count, &groups));
  int64_t *order = tr_int64s(&sorted);  // Its start is overwritten with one entry of each group.
  int64_t group_count = 0;
  for (int64_t i = 0; i < keys.count; group_count++) {
    for (int64_t end = tr_keys_run_end(keys, order, i); i < end; i++) tr_int64s(&groups)[order[i]] = group_count;
    order[group_count] = order[i - 1];
  }
  TR_TRY(tr_take_rows(call, &indices, order, group_count, NULL, &call->outputs[0]));
  TR_TRY(reduce_values(call, &groups, TR_SHAPE(group_count), &call->outputs[1]));
  return tr_shape_vector(call, tr_dims_shape(&shape), &call->outputs[2]);
}

static void softmax_in_place(double *values, int64_t count) {
  double largest = -INFINITY;
  for (int64_t i = 0; i < count; i++) largest = TR_MAX(values[i], largest);
  double total = 0;
  for (int64_t i = 0; i < count; i++) {
    values[i] = exp(values[i] - largest);
    total += values[i];
  }
  for (int64_t i = 0; i < count; i++) values[i] /= total;
}

// The result is in row-major order of the indices, whatever order they came in.
static tr_status_t softmax(tr_call_t *call) {
  tr_sparse_t sparse;
  TR_TRY(tr_sparse_of(call->inputs, &sparse));
  TR_REQUIRE(sparse.rank >= 2, "the input must have a rank of at least 2, not %d", sparse.rank);
  tr_keys_t keys = tr_keys_of_matrix(sparse.indices);
  TR_AUTO_TENSOR order = {0};
  TR_AUTO_TENSOR logits = {0};
  TR_AUTO_TENSOR result = {0};
  TR_TRY(tr_keys_sort(call, keys, &order));
  TR_TRY(tr_call_convert(call, sparse.values, TR_DOUBLE, &logits));
  TR_TRY(tr_take_rows(call, &logits, tr_int64s(&order), sparse.count, NULL, &result));
  keys.width--;
  for (int64_t begin = 0; begin < sparse.count;) {
    int64_t end = tr_keys_run_end(keys, tr_int64s(&order), begin);
    softmax_in_place((double *)tr_tensor_data(&result) + begin, end - begin);
    begin = end;
  }
  return tr_call_convert(call, &result, sparse.values->dtype, &call->outputs[0]);
}

#define REDUCING(operation) \
  .data = &(const tr_combine_t){operation}, .state_size = sizeof(bool), .create = create_reduction
#define INPUTS "(input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32) -> "
#define TO_DENSE INPUTS "(output: T); keep_dims: bool = false"
#define TO_SPARSE INPUTS "(output_indices: int64, output_values: T, output_shape: int64); keep_dims: bool = false"

const tr_kernel_def_t tr_sparse_reduce_kernels[] = {
    {"SparseReduceSum" TO_DENSE "; T: {numbers}", REDUCING(TR_COMBINE_ADD), .compute = reduce_to_dense,
     .work = reduce_to_dense_work},
    {"SparseReduceMax" TO_DENSE "; T: {reals}", REDUCING(TR_COMBINE_MAXIMUM), .compute = reduce_to_dense,
     .work = reduce_to_dense_work},
    {"SparseReduceSumSparse" TO_SPARSE "; T: {numbers}", REDUCING(TR_COMBINE_ADD), .compute = reduce_to_sparse,
     .work = tr_sparse_work},
    {"SparseReduceMaxSparse" TO_SPARSE "; T: {reals}", REDUCING(TR_COMBINE_MAXIMUM), .compute = reduce_to_sparse,
     .work = tr_sparse_work},
    {"SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> (output: T); T: {floats}", .compute = softmax,
     .work = tr_sparse_work},
    {0},
};

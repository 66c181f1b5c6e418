// Elementwise arithmetic between a sparse tensor and another sparse or a dense one.
#include <complex.h>

#include "kernels/common/broadcast.h"
#include "kernels/common/convert.h"
#include "kernels/common/strided.h"
#include "kernels/sparse/combine.h"
#include "kernels/sparse/family.h"
#include "kernels/sparse/sparse.h"

static tr_combine_t operation_of(const tr_call_t *call) { return *(const tr_combine_t *)call->def->data; }

// Makes the first output a copy of an input that may be overwritten.
static tr_status_t output_writable(tr_call_t *call, int input) {
  tr_tensor_move(&call->inputs[input], &call->outputs[0]);
  return tr_tensor_make_writable(tr_call_memory(call), &call->outputs[0]);
}

static tr_status_t with_broadcast_dense(tr_call_t *call) {
  const tr_tensor_t *dense = &call->inputs[3];
  tr_sparse_t sparse;
  TR_TRY(tr_sparse_of(call->inputs, &sparse));
  TR_REQUIRE(sparse.rank > 0 && tr_broadcasts_to(tr_tensor_shape(dense), tr_sparse_shape(&sparse)),
             "a dense tensor of shape %s does not broadcast to a sparse one of shape %s", TR_TENSOR_SHAPE_TEXT(dense),
             TR_SHAPE_TEXT(tr_sparse_shape(&sparse)));
  int64_t strides[TR_MAX_RANK] = {0};
  int64_t *dense_strides = strides + (sparse.rank - dense->rank);
  tr_shape_strides(tr_tensor_shape(dense), dense_strides);
  for (int i = 0; i < dense->rank; i++) dense_strides[i] *= tr_tensor_dims(dense)[i] != 1;
  TR_AUTO_TENSOR offsets = {0};
  TR_AUTO_TENSOR flat = {0};
  TR_AUTO_TENSOR operands = {0};
  TR_TRY(tr_sparse_offsets(call, &sparse, strides, &offsets));
  TR_TRY(tr_tensor_view(dense, 0, TR_SHAPE(dense->count), &flat));
  TR_TRY(tr_take_rows(call, &flat, tr_int64s(&offsets), sparse.count, NULL, &operands));
  TR_TRY(output_writable(call, 1));
  return tr_combine(operation_of(call), &call->outputs[0], NULL, &operands);
}

static tr_status_t add_to_dense(tr_call_t *call) {
  TR_AUTO_TENSOR indices = {0};
  TR_AUTO_TENSOR shape = {0};
  TR_AUTO_TENSOR offsets = {0};
  TR_TRY(tr_call_convert(call, &call->inputs[0], TR_INT64, &indices));
  TR_TRY(tr_call_convert(call, &call->inputs[2], TR_INT64, &shape));
  tr_sparse_t sparse;
  TR_TRY(tr_sparse_init(&indices, &call->inputs[1], &shape, &sparse));
  TR_TRY(tr_check_shape(&call->inputs[3], "the dense operand", tr_sparse_shape(&sparse)));
  TR_TRY(tr_sparse_dense_offsets(call, &sparse, &offsets));
  TR_TRY(output_writable(call, 3));
  return tr_combine(TR_COMBINE_ADD, &call->outputs[0], tr_int64s(&offsets), sparse.values);
}

// The union of the entries of two sparse tensors whose indices are in order. Start from a zeroed one.
typedef struct {
  int64_t count;
  tr_tensor_t sources[2];  // For each entry, its number in that operand, or -1.
  tr_tensor_t indices;
  tr_tensor_t values;
} union_t;

static void union_deinit(union_t *both) {
  tr_tensor_release(&both->sources[0]);
  tr_tensor_release(&both->sources[1]);
  tr_tensor_release(&both->indices);
  tr_tensor_release(&both->values);
}

#define AUTO_UNION TR_CLEANUP(union_deinit) union_t

static tr_status_t match_entries(const tr_call_t *call, const tr_sparse_t *a, const tr_sparse_t *b, union_t *both) {
  TR_REQUIRE(a->rank == b->rank && a->rank > 0, "the operands must have the same positive rank, not %d and %d", a->rank,
             b->rank);
  TR_TRY(tr_call_int64s(call, a->count + b->count, &both->sources[0]));
  TR_TRY(tr_call_int64s(call, a->count + b->count, &both->sources[1]));
  int64_t *restrict in_a = tr_int64s(&both->sources[0]);
  int64_t *restrict in_b = tr_int64s(&both->sources[1]);
  const int64_t *a_indices = tr_int64s(a->indices);
  const int64_t *b_indices = tr_int64s(b->indices);
  int64_t count = 0;
  for (int64_t i = 0, j = 0; i < a->count || j < b->count; count++) {
    int order = i == a->count ? 1 : -1;
    if (i < a->count && j < b->count)
      order = tr_compare_indices(a_indices + i * a->rank, b_indices + j * a->rank, a->rank);
    in_a[count] = order <= 0 ? i++ : -1;
    in_b[count] = order >= 0 ? j++ : -1;
  }
  both->count = count;
  return TR_OK;
}

// Combines the operands, with zeros for the entries that one of them lacks.
static tr_status_t combine_operands(const tr_call_t *call, union_t *both) {
  tr_sparse_t a;
  tr_sparse_t b;
  TR_TRY(tr_sparse_of(&call->inputs[0], &a));
  TR_TRY(tr_sparse_of(&call->inputs[3], &b));
  TR_REQUIRE(tr_shape_equal(tr_sparse_shape(&a), tr_sparse_shape(&b)), "the operands' shapes differ: %s and %s",
             TR_SHAPE_TEXT(tr_sparse_shape(&a)), TR_SHAPE_TEXT(tr_sparse_shape(&b)));
  TR_TRY(match_entries(call, &a, &b, both));
  const int64_t *in_a = tr_int64s(&both->sources[0]);
  const int64_t *in_b = tr_int64s(&both->sources[1]);
  TR_TRY(tr_sparse_select(call, &a, in_a, both->count, &both->indices, &both->values));
  for (int64_t i = 0; i < both->count; i++) {
    if (in_a[i] >= 0) continue;
    memcpy(tr_int64s(&both->indices) + i * b.rank, tr_sparse_index(&b, in_b[i]), (size_t)b.rank * sizeof(int64_t));
  }
  TR_AUTO_TENSOR b_values = {0};
  TR_TRY(tr_take_rows(call, b.values, in_b, both->count, NULL, &b_values));
  return tr_combine(operation_of(call), &both->values, NULL, &b_values);
}

static tr_status_t output_union(tr_call_t *call, union_t *both) {
  tr_tensor_move(&both->indices, &call->outputs[0]);
  tr_tensor_move(&both->values, &call->outputs[1]);
  return TR_OK;
}

static tr_status_t extremum(tr_call_t *call) {
  AUTO_UNION both = {0};
  TR_TRY(combine_operands(call, &both));
  return output_union(call, &both);
}

// An entry that both operands have is dropped unless its sum's magnitude reaches the threshold.
static tr_status_t add(tr_call_t *call) {
  AUTO_UNION both = {0};
  TR_TRY(tr_check_rank(&call->inputs[6], "thresh", 0));
  TR_TRY(combine_operands(call, &both));
  tr_tensor_share(&call->inputs[2], &call->outputs[2]);
  double threshold = tr_tensor_real(&call->inputs[6], 0);
  if (threshold <= 0) return output_union(call, &both);

  TR_AUTO_TENSOR sums = {0};
  TR_TRY(tr_call_convert(call, &both.values, TR_COMPLEX128, &sums));
  const double complex *sum = tr_tensor_data(&sums);
  const int64_t *in_a = tr_int64s(&both.sources[0]);
  int64_t *kept = tr_int64s(&both.sources[1]);  // Overwritten behind the entry that is being read.
  int64_t count = 0;
  for (int64_t i = 0; i < both.count; i++) {
    if (in_a[i] < 0 || kept[i] < 0 || cabs(sum[i]) >= threshold) kept[count++] = i;
  }
  if (count == both.count) return output_union(call, &both);
  tr_sparse_t all = {.indices = &both.indices, .values = &both.values};
  return tr_sparse_select(call, &all, kept, count, &call->outputs[0], &call->outputs[1]);
}

// Gives each entry of an operand the gradient of the sum's entry with the same index, or zero if there is none.
static tr_status_t operand_gradient(tr_call_t *call, int operand_index, const tr_sparse_t *sum) {
  tr_sparse_t operand;
  AUTO_UNION both = {0};
  TR_TRY(tr_sparse_init(&call->inputs[1 + operand_index], NULL, NULL, &operand));
  TR_TRY(match_entries(call, &operand, sum, &both));
  const int64_t *in_operand = tr_int64s(&both.sources[0]);
  int64_t *in_sum = tr_int64s(&both.sources[1]);
  for (int64_t i = 0; i < both.count; i++) {
    if (in_operand[i] >= 0) in_sum[in_operand[i]] = in_sum[i];
  }
  return tr_take_rows(call, sum->values, in_sum, operand.count, NULL, &call->outputs[operand_index]);
}

static tr_status_t add_gradient(tr_call_t *call) {
  tr_sparse_t sum;
  TR_TRY(tr_sparse_init(&call->inputs[3], &call->inputs[0], NULL, &sum));
  TR_TRY(operand_gradient(call, 0, &sum));
  return operand_gradient(call, 1, &sum);
}

#define COMBINING(operation, function) \
  .data = &(const tr_combine_t){operation}, .compute = (function), .work = tr_sparse_work
#define WITH_DENSE "(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) -> (output: T); T: {reals}"
#define TWO_SPARSE "(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"
#define EXTREMUM TWO_SPARSE ") -> (output_indices: int64, output_values: T); T: {reals}"

const tr_kernel_def_t tr_sparse_elementwise_kernels[] = {
    {"SparseDenseCwiseAdd" WITH_DENSE, COMBINING(TR_COMBINE_ADD, with_broadcast_dense)},
    {"SparseDenseCwiseMul" WITH_DENSE, COMBINING(TR_COMBINE_MULTIPLY, with_broadcast_dense)},
    {"SparseDenseCwiseDiv" WITH_DENSE, COMBINING(TR_COMBINE_DIVIDE, with_broadcast_dense)},
    {"SparseSparseMaximum" EXTREMUM, COMBINING(TR_COMBINE_MAXIMUM, extremum)},
    {"SparseSparseMinimum" EXTREMUM, COMBINING(TR_COMBINE_MINIMUM, extremum)},
    {"SparseAdd" TWO_SPARSE ", thresh: Treal) -> (sum_indices: int64, sum_values: T, sum_shape: int64); T: {numbers}; "
     "Treal: {reals}",
     COMBINING(TR_COMBINE_ADD, add)},
    {"SparseAddGrad(backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64) -> "
     "(a_val_grad: T, b_val_grad: T); T: {numbers}",
     .compute = add_gradient, .work = tr_sparse_work},
    {"SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) -> (output: T); T: {numbers}; "
     "Tindices: {int32, int64}",
     .compute = add_to_dense, .work = tr_sparse_work},
    {0},
};

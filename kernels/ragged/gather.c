// Picks rows of a ragged tensor.
#include "kernels/common/convert.h"
#include "kernels/ragged/family.h"
#include "kernels/ragged/splits.h"

// Replaces a vector of rows with the vector of the items in them, and gives the splits of those.
static tr_status_t descend(const tr_call_t *call, const tr_tensor_t *splits, tr_tensor_t *rows,
                           tr_tensor_t *out_splits) {
  TR_TRY(tr_call_int64s(call, rows->count + 1, out_splits));
  const int64_t *row = tr_int64s(rows);
  int64_t *starts = tr_int64s(out_splits);
  starts[0] = 0;
  for (int64_t i = 0; i < rows->count; i++) {
    TR_REQUIRE(!__builtin_add_overflow(starts[i], tr_row_length(splits, row[i]), &starts[i + 1]),
               "the result has too many values");
  }
  TR_AUTO_TENSOR items = {0};
  TR_TRY(tr_call_int64s(call, starts[rows->count], &items));
  int64_t *item = tr_int64s(&items);
  for (int64_t i = 0; i < rows->count; i++) {
    for (int64_t j = tr_tensor_int(splits, row[i]), end = tr_tensor_int(splits, row[i] + 1); j < end; j++) *item++ = j;
  }
  tr_tensor_release(rows);
  tr_tensor_move(&items, rows);
  return TR_OK;
}

static tr_status_t gather(tr_call_t *call) {
  int levels = call->input_count - 2;
  tr_ragged_t params = {levels, call->inputs, &call->inputs[levels]};
  const tr_tensor_t *indices = &call->inputs[levels + 1];
  tr_dtype_t splits_dtype = params.splits->dtype;
  TR_TRY(tr_ragged_check(params));
  TR_REQUIRE(call->output_count == indices->rank + levels,
             "OUTPUT_RAGGED_RANK is %d, but indices of rank %d give a ragged rank of %d", call->output_count - 1,
             indices->rank, indices->rank + levels - 1);
  TR_AUTO_TENSOR rows = {0};
  TR_TRY(tr_call_convert(call, indices, TR_INT64, &rows));
  for (int64_t i = 0; i < rows.count; i++) {
    int64_t row = tr_int64s(&rows)[i];
    TR_REQUIRE(row >= 0 && row < tr_ragged_rows(params, 0),
               "indices[%" PRId64 "] = %" PRId64 " is not in [0, %" PRId64 ")", i, row, tr_ragged_rows(params, 0));
  }
  TR_TRY(tr_output_uniform_splits(call, tr_tensor_shape(indices), splits_dtype));
  for (int level = 0; level < levels; level++) {
    TR_AUTO_TENSOR splits = {0};
    TR_TRY(descend(call, &params.splits[level], &rows, &splits));
    int output = indices->rank - 1 + level;  // A scalar index drops the outermost level.
    if (output >= 0) TR_TRY(tr_narrow_splits(call, &splits, splits_dtype, &call->outputs[output]));
  }
  return tr_take_rows(call, params.values, tr_int64s(&rows), rows.count, NULL, &call->outputs[call->output_count - 1]);
}

// At worst, each index picks a row that holds all the values.
static double gather_work(const tr_call_t *call) {
  double size = 0;
  for (int i = 0; i < call->input_count - 1; i++) size += (double)call->inputs[i].count;
  return size * (4 + (double)call->inputs[call->input_count - 1].count);
}

const tr_kernel_def_t tr_ragged_gather_kernels[] = {
    {"RaggedGather(params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, params_dense_values: Tvalues, indices: Tindices) "
     "-> (output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits, output_dense_values: Tvalues); Tvalues: type; "
     "Tindices: {int32, int64}; Tsplits: {int32, int64} = int64; PARAMS_RAGGED_RANK: int >= 1; "
     "OUTPUT_RAGGED_RANK: int >= 0",
     .compute = gather, .work = gather_work},
    {0},
};

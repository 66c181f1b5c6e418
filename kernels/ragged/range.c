// A ragged tensor whose rows are arithmetic sequences.
#include <math.h>

#include "kernels/ragged/family.h"
#include "kernels/ragged/splits.h"

enum { START, LIMIT, DELTA, ARGUMENT_COUNT };

static int64_t argument_index(const tr_tensor_t *argument, int64_t row) { return argument->rank ? row : 0; }

static int64_t int_argument(const tr_call_t *call, int argument, int64_t row) {
  return tr_tensor_int(&call->inputs[argument], argument_index(&call->inputs[argument], row));
}

static double real_argument(const tr_call_t *call, int argument, int64_t row) {
  return tr_tensor_real(&call->inputs[argument], argument_index(&call->inputs[argument], row));
}

// The number of rows, or -1 if the arguments are not scalars and vectors of one length.
static int64_t count_rows(const tr_call_t *call) {
  int64_t rows = -1;
  for (int i = 0; i < ARGUMENT_COUNT; i++) {
    const tr_tensor_t *argument = &call->inputs[i];
    if (argument->rank > 1 || (argument->rank == 1 && rows >= 0 && argument->count != rows)) return -1;
    if (argument->rank == 1) rows = argument->count;
  }
  return rows < 0 ? 1 : rows;
}

// Negative if the row has no length, or one that is too great.
static int64_t row_length(const tr_call_t *call, int64_t row) {
  if (tr_dtype_in(call->inputs[START].dtype, TR_INTS)) {
    int64_t start = int_argument(call, START, row);
    int64_t limit = int_argument(call, LIMIT, row);
    int64_t delta = int_argument(call, DELTA, row);
    if (delta == 0) return -1;
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    uint64_t span = delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    return (int64_t)((span - 1) / (delta > 0 ? (uint64_t)delta : -(uint64_t)delta) + 1);
  }
  double span = real_argument(call, LIMIT, row) - real_argument(call, START, row);
  double delta = real_argument(call, DELTA, row);
  double steps = call->inputs[START].dtype == TR_FLOAT ? (float)span / (float)delta : span / delta;
  if (delta == 0 || !(steps < 0x1p63)) return -1;
  return steps > 0 ? (int64_t)ceil(steps) : 0;
}

// Floats are added up step by step, as TensorFlow does, and so round the same way.
static void fill_row(const tr_call_t *call, int64_t row, int64_t begin, int64_t end, const tr_tensor_t *values) {
  void *data = tr_tensor_data(values);
  if (tr_dtype_in(values->dtype, TR_INTS)) {
    int64_t value = int_argument(call, START, row);
    int64_t delta = int_argument(call, DELTA, row);
    for (int64_t i = begin; i < end; i++, value += delta) {
      if (values->dtype == TR_INT32) ((int32_t *)data)[i] = (int32_t)value;
      if (values->dtype == TR_INT64) ((int64_t *)data)[i] = value;
    }
    return;
  }
  double value = real_argument(call, START, row);
  double delta = real_argument(call, DELTA, row);
  for (int64_t i = begin; i < end; i++) {
    if (values->dtype == TR_FLOAT) ((float *)data)[i] = (float)value;
    if (values->dtype == TR_DOUBLE) ((double *)data)[i] = value;
    value = values->dtype == TR_FLOAT ? (float)value + (float)delta : value + delta;
  }
}

static tr_status_t create(const tr_setup_t *setup, void *splits_dtype) {
  *(tr_dtype_t *)splits_dtype = tr_attr_dtype(setup->node, "Tsplits");
  return TR_OK;
}

static tr_status_t range(tr_call_t *call) {
  int64_t rows = count_rows(call);
  TR_REQUIRE(rows >= 0, "starts, limits and deltas must be scalars or vectors of one length, not %s, %s and %s",
             TR_TENSOR_SHAPE_TEXT(&call->inputs[START]), TR_TENSOR_SHAPE_TEXT(&call->inputs[LIMIT]),
             TR_TENSOR_SHAPE_TEXT(&call->inputs[DELTA]));
  TR_AUTO_TENSOR all_splits = {0};
  TR_TRY(tr_call_int64s(call, rows + 1, &all_splits));
  int64_t *splits = tr_int64s(&all_splits);
  splits[0] = 0;
  for (int64_t row = 0; row < rows; row++) {
    int64_t length = row_length(call, row);
    TR_REQUIRE(length >= 0 && !__builtin_add_overflow(splits[row], length, &splits[row + 1]),
               "row %" PRId64 " has too many values: from %g to %g by a delta of %g", row,
               real_argument(call, START, row), real_argument(call, LIMIT, row), real_argument(call, DELTA, row));
  }
  TR_TRY(tr_narrow_splits(call, &all_splits, *(tr_dtype_t *)call->state, &call->outputs[0]));
  TR_TRY(tr_call_output(call, 1, call->inputs[START].dtype, TR_SHAPE(splits[rows])));
  for (int64_t row = 0; row < rows; row++) fill_row(call, row, splits[row], splits[row + 1], &call->outputs[1]);
  return TR_OK;
}

static double range_work(const tr_call_t *call) {
  const int64_t most_rows_to_measure = 1000;
  int64_t rows = count_rows(call);
  double work = 100 * (double)rows;
  for (int64_t row = 0; row < TR_MIN(rows, most_rows_to_measure); row++) work += 4 * (double)row_length(call, row);
  return work;
}

const tr_kernel_def_t tr_ragged_range_kernels[] = {
    {"RaggedRange(starts: T, limits: T, deltas: T) -> (rt_nested_splits: Tsplits, rt_dense_values: T); "
     "T: {float, double, int32, int64} = int32; Tsplits: {int32, int64} = int64",
     .state_size = sizeof(tr_dtype_t), .create = create, .compute = range, .work = range_work},
    {0},
};

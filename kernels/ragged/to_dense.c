// A ragged tensor as a dense one, padded or cut to a shape.
#include <math.h>

#include "kernels/common/broadcast.h"
#include "kernels/common/strided.h"
#include "kernels/ragged/family.h"
#include "kernels/ragged/splits.h"

enum { SHAPE, VALUES, DEFAULT_VALUE, FIRST_PARTITION };

typedef struct {
  bool has_row_count;  // Whether the partitions start with the number of rows.
  int levels;
  bool has_row_ids[TR_MAX_RANK];  // Whether a level gives the row of each item, in place of splits.
} state_t;

static tr_status_t create(const tr_setup_t *setup, void *opaque) {
  state_t *state = opaque;
  const tr_attr_list_t *types = tr_attr_list(setup->node, "row_partition_types");
  int64_t count = tr_attr_int(setup->node, "num_row_partition_tensors");
  TR_REQUIRE((int64_t)types->n_s == count && count < TR_MAX_RANK,
             "there are %zu row_partition_types for %" PRId64 " tensors, and the limit is %d", types->n_s, count,
             TR_MAX_RANK - 1);
  state->has_row_count = tr_str_is(tr_str_of_bytes(types->s[0]), "FIRST_DIM_SIZE");
  for (size_t i = state->has_row_count; i < types->n_s; i++) {
    tr_str_t type = tr_str_of_bytes(types->s[i]);
    bool has_row_ids = i > 0 && tr_str_is(type, "VALUE_ROWIDS");
    TR_REQUIRE(has_row_ids || tr_str_is(type, "ROW_SPLITS"), "row partition %zu cannot be '%.*s'", i,
               TR_STR_ARGS(type));
    state->has_row_ids[state->levels++] = has_row_ids;
  }
  TR_REQUIRE(state->levels > 0, "there is no row partition");
  return TR_OK;
}

static const tr_tensor_t *partition_of(const tr_call_t *call, int level) {
  const state_t *state = call->state;
  return &call->inputs[FIRST_PARTITION + state->has_row_count + level];
}

// Finds the items of the rows of one level, one row after another. Empty rows may be passed over.
typedef struct {
  const tr_tensor_t *partition;
  bool has_row_ids;
  int64_t row;
  int64_t begin;
  int64_t end;
} runs_t;

static runs_t runs_of(const tr_call_t *call, int level) {
  const state_t *state = call->state;
  return (runs_t){partition_of(call, level), state->has_row_ids[level], .row = -1};
}

static bool next_run(runs_t *runs) {
  const tr_tensor_t *partition = runs->partition;
  runs->begin = runs->end;
  if (!runs->has_row_ids) {
    if (runs->row + 2 >= partition->count) return false;
    runs->end = tr_tensor_int(partition, ++runs->row + 1);
    return true;
  }
  if (runs->begin == partition->count) return false;
  runs->row = tr_tensor_int(partition, runs->begin);
  while (runs->end < partition->count && tr_tensor_int(partition, runs->end) == runs->row) runs->end++;
  return true;
}

static tr_status_t check_row_ids(const tr_tensor_t *ids, int64_t rows, int64_t item_count) {
  TR_TRY(tr_check_shape(ids, "value_rowids", TR_SHAPE(item_count)));
  for (int64_t i = 0; i < ids->count; i++) {
    int64_t id = tr_tensor_int(ids, i);
    TR_REQUIRE(id >= (i ? tr_tensor_int(ids, i - 1) : 0) && id < rows,
               "value_rowids[%" PRId64 "] = %" PRId64 " is out of order, or not in [0, %" PRId64 ")", i, id, rows);
  }
  return TR_OK;
}

// Checks the partitions. Gives the number of rows and then the length of the longest row of each level.
static tr_status_t measure(const tr_call_t *call, tr_dims_t *out_bounds) {
  const state_t *state = call->state;
  const tr_tensor_t *first = &call->inputs[FIRST_PARTITION];
  TR_REQUIRE(first->count > 0, "the first row partition is empty");
  int64_t rows = state->has_row_count ? tr_tensor_int(first, 0) : first->count - 1;
  tr_dims_set(out_bounds, TR_SHAPE(rows));
  for (int level = 0; level < state->levels; level++) {
    const tr_tensor_t *partition = partition_of(call, level);
    TR_TRY(tr_check_rank(partition, "a row partition", 1));
    int64_t items = partition->count;
    if (!state->has_row_ids[level] && items > 0) items = tr_tensor_int(partition, items - 1);
    TR_TRY(state->has_row_ids[level] ? check_row_ids(partition, rows, items) : tr_check_splits(partition, items));
    TR_REQUIRE(state->has_row_ids[level] || partition->count - 1 <= rows,
               "row partition %d has %" PRId64 " rows, but there are %" PRId64, level, partition->count - 1, rows);
    int64_t longest = 0;
    for (runs_t runs = runs_of(call, level); next_run(&runs);) longest = TR_MAX(longest, runs.end - runs.begin);
    out_bounds->dims[out_bounds->rank++] = longest;
    rows = items;
  }
  int64_t value_rows = tr_tensor_dims(&call->inputs[VALUES])[0];
  TR_REQUIRE(rows <= value_rows, "the row partitions need %" PRId64 " values, but there are %" PRId64, rows,
             value_rows);
  return TR_OK;
}

// Overrides the dimensions that the shape input gives. A scalar gives none, and neither does a dimension of -1.
static tr_status_t apply_shape(const tr_tensor_t *input, int outer_rank, tr_dims_t *shape) {
  if (input->rank == 0 && tr_tensor_int(input, 0) == -1) return TR_OK;
  TR_TRY(tr_check_shape(input, "shape", TR_SHAPE(shape->rank)));
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t size = tr_tensor_int(input, axis);
    TR_REQUIRE(size == -1 || axis < outer_rank || size == shape->dims[axis],
               "shape[%d] is %" PRId64 ", but the values have %" PRId64, axis, size, shape->dims[axis]);
    if (size != -1) shape->dims[axis] = size;
  }
  return TR_OK;
}

// Gives the number of items in `row`, which start at `runs->begin`. Rows must be asked for in order; -1 has none.
static int64_t seek_row(runs_t *runs, int64_t row) {
  while (runs->row < row && next_run(runs)) continue;
  return row >= 0 && runs->row == row ? runs->end - runs->begin : 0;
}

// `sources` has the row that goes into each cell of a dense tensor, or -1. This gives the tensor one more axis, of
// `width`, and has the rows' items go into its cells.
static tr_status_t spread(const tr_call_t *call, int level, int64_t width, tr_tensor_t *sources) {
  TR_AUTO_TENSOR items = {0};
  TR_TRY(tr_call_int64s(call, sources->count * width, &items));
  int64_t *item = tr_int64s(&items);
  runs_t runs = runs_of(call, level);
  for (int64_t i = 0; i < sources->count; i++) {
    int64_t length = seek_row(&runs, tr_int64s(sources)[i]);
    for (int64_t j = 0; j < width; j++) *item++ = j < length ? runs.begin + j : -1;
  }
  tr_tensor_release(sources);
  tr_tensor_move(&items, sources);
  return TR_OK;
}

// As spread, for the last level, whose items are the values and go into the output.
static void copy_values(const tr_call_t *call, int level, int64_t width, const tr_tensor_t *sources) {
  const tr_tensor_t *output = &call->outputs[0];
  int64_t item_size = output->count / (sources->count * width);
  runs_t runs = runs_of(call, level);
  for (int64_t i = 0; i < sources->count; i++) {
    int64_t length = seek_row(&runs, tr_int64s(sources)[i]);
    if (length == 0) continue;
    tr_elements_copy(output->dtype, tr_tensor_element(output, i * width * item_size),
                     tr_tensor_element(&call->inputs[VALUES], runs.begin * item_size),
                     TR_MIN(length, width) * item_size);
  }
}

static void broadcast_default(tr_call_t *call) {
  const tr_tensor_t *value = &call->inputs[DEFAULT_VALUE];
  tr_tensor_t *output = &call->outputs[0];
  int64_t to_strides[TR_MAX_RANK];
  int64_t from_strides[TR_MAX_RANK];
  tr_shape_strides(tr_tensor_shape(output), to_strides);
  tr_shape_strides(tr_tensor_shape(value), from_strides);
  tr_box_t box;
  tr_box_init(&box);
  for (int axis = 0, own = value->rank - output->rank; axis < output->rank; axis++, own++) {
    bool repeats = own < 0 || tr_tensor_dims(value)[own] == 1;
    tr_box_add(&box, tr_tensor_dims(output)[axis], to_strides[axis], repeats ? 0 : from_strides[own]);
  }
  tr_box_copy(call, &box, output, 0, value, 0);
}

static tr_status_t to_dense(tr_call_t *call) {
  const state_t *state = call->state;
  const tr_tensor_t *values = &call->inputs[VALUES];
  TR_TRY(tr_check_min_rank(values, "values", 1));
  tr_shape_t inner = tr_shape_part(tr_tensor_shape(values), 1, values->rank);
  TR_REQUIRE(tr_broadcasts_to(tr_tensor_shape(&call->inputs[DEFAULT_VALUE]), inner),
             "a default_value of shape %s does not broadcast to %s", TR_TENSOR_SHAPE_TEXT(&call->inputs[DEFAULT_VALUE]),
             TR_SHAPE_TEXT(inner));
  tr_dims_t shape;
  TR_TRY(measure(call, &shape));
  TR_TRY(tr_dims_append(&shape, inner));
  TR_TRY(apply_shape(&call->inputs[SHAPE], state->levels + 1, &shape));
  TR_TRY(tr_call_output(call, 0, values->dtype, tr_dims_shape(&shape)));
  if (call->outputs[0].count == 0) return TR_OK;

  TR_AUTO_TENSOR sources = {0};
  TR_TRY(tr_call_int64s(call, shape.dims[0], &sources));
  for (int64_t i = 0; i < sources.count; i++) tr_int64s(&sources)[i] = i;
  int last = state->levels - 1;
  for (int level = 0; level < last; level++) TR_TRY(spread(call, level, shape.dims[level + 1], &sources));
  broadcast_default(call);
  copy_values(call, last, shape.dims[last + 1], &sources);
  return TR_OK;
}

// A dimension that is not given is taken to be as large as it can be.
static double to_dense_work(const tr_call_t *call) {
  const state_t *state = call->state;
  const tr_tensor_t *shape = &call->inputs[SHAPE];
  const tr_tensor_t *first = &call->inputs[FIRST_PARTITION];
  double values = (double)call->inputs[VALUES].count + 1;
  double cells = 4 * values;
  for (int axis = 0; axis <= state->levels; axis++) {
    double given = axis < shape->count ? (double)tr_tensor_int(shape, axis) : -1;
    double most = axis < state->levels ? (double)partition_of(call, axis)->count : 1;
    if (axis == 0 && state->has_row_count && first->count) most = (double)tr_tensor_int(first, 0);
    cells *= fmax(fmax(given, most), 1);
  }
  return cells;
}

const tr_kernel_def_t tr_ragged_to_dense_kernels[] = {
    {"RaggedTensorToTensor(shape: Tshape, values: T, default_value: T, "
     "row_partition_tensors: num_row_partition_tensors*Tindex) -> (result: T); T: type; Tindex: {int32, int64}; "
     "Tshape: {int32, int64}; num_row_partition_tensors: int >= 1; row_partition_types: list(string)",
     .state_size = sizeof(state_t), .create = create, .compute = to_dense, .work = to_dense_work},
    {0},
};

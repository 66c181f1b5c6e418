// The Levenshtein distance between the sequences of two sparse tensors, which run along their last dimension.
#include <math.h>

#include "base/random.h"
#include "kernels/array/concat.h"
#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/indexing/groups.h"
#include "kernels/indexing/tables.h"

enum { INDICES, VALUES, SHAPE, INPUTS_PER_SIDE };

typedef struct {
  bool normalizes;
  uint64_t seed;
} edit_distance_t;

// Walks over the sequences of one side.
typedef struct {
  const tr_tensor_t *indices;
  const int32_t *all_symbols;
  int64_t next_entry;
  int64_t place;  // Of the current sequence in the output, or INT64_MAX after the last.
  const int32_t *symbols;
  int64_t length;
} cursor_t;

static tr_status_t advance(cursor_t *cursor, tr_shape_t shape) {
  int64_t count = tr_tensor_dims(cursor->indices)[0];
  int64_t first = cursor->next_entry;
  cursor->place = INT64_MAX;
  if (first == count) return TR_OK;
  const int64_t *indices = tr_tensor_data(cursor->indices);
  const int64_t *point = indices + first * (shape.rank + 1);
  cursor->place = 0;
  for (int i = 0; i < shape.rank; i++) {
    if (point[i] < 0 || point[i] >= shape.dims[i]) {  // The code is TensorFlow's.
      return tr_error(TR_INTERNAL, "index %" PRId64 " is outside dimension %d of shape %s", point[i], i,
                      TR_SHAPE_TEXT(shape));
    }
    cursor->place = cursor->place * shape.dims[i] + point[i];
  }
  int64_t end = first + 1;
  while (end < count && !memcmp(point, indices + end * (shape.rank + 1), (size_t)shape.rank * sizeof *point)) end++;
  cursor->symbols = cursor->all_symbols + first;
  cursor->length = end - first;
  cursor->next_entry = end;
  return TR_OK;
}

// `row` has room for one more than `b_length`.
static int32_t levenshtein(const int32_t *a, int64_t a_length, const int32_t *b, int64_t b_length, int32_t *row) {
  for (int32_t j = 0; j <= b_length; j++) row[j] = j;
  for (int32_t i = 0; i < a_length; i++) {
    int32_t diagonal = row[0];
    row[0] = i + 1;
    for (int64_t j = 0; j < b_length; j++) {
      int32_t replaced = diagonal + (a[i] != b[j]);
      diagonal = row[j + 1];
      row[j + 1] = TR_MIN(replaced, TR_MIN(row[j], diagonal) + 1);
    }
  }
  return row[b_length];
}

static tr_status_t output_distances(tr_call_t *call, const tr_tensor_t *hypothesis, const tr_tensor_t *truth) {
  tr_dims_t shape;
  tr_dims_t other;
  TR_TRY(tr_read_shape(&hypothesis[SHAPE], "hypothesis_shape", &shape));
  TR_TRY(tr_read_shape(&truth[SHAPE], "truth_shape", &other));
  TR_REQUIRE(shape.rank == other.rank && shape.rank >= 2,
             "hypothesis and truth must have one rank of at least 2, but have %d and %d", shape.rank, other.rank);
  TR_TRY(tr_check_rank(&hypothesis[VALUES], "hypothesis_values", 1));
  TR_TRY(tr_check_rank(&truth[VALUES], "truth_values", 1));
  TR_TRY(tr_check_shape(&hypothesis[INDICES], "hypothesis_indices", TR_SHAPE(hypothesis[VALUES].count, shape.rank)));
  TR_TRY(tr_check_shape(&truth[INDICES], "truth_indices", TR_SHAPE(truth[VALUES].count, shape.rank)));
  shape.rank--;
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = TR_MAX(shape.dims[i], other.dims[i]);
  return tr_tensor_create_zeros(tr_call_memory(call), TR_FLOAT, tr_dims_shape(&shape), &call->outputs[0]);
}

// Numbers the values of both sides, so that equal values get equal symbols.
static tr_status_t find_symbols(const tr_call_t *call, tr_groups_t *out_symbols) {
  TR_AUTO_TENSOR values = {0};
  TR_TRY(tr_concat(call, (tr_tensor_t[]){call->inputs[VALUES], call->inputs[INPUTS_PER_SIDE + VALUES]}, 2, 0, &values));
  if (tr_dtype_in(values.dtype, TR_COMPLEXES)) {
    values.dtype = tr_real_dtype(values.dtype);
    values.count *= 2;
    TR_TRY(tr_tensor_reshape(&values, TR_SHAPE(values.count / 2, 2)));
  }
  return tr_find_groups(call, &values, 0, ((const edit_distance_t *)call->state)->seed, out_symbols);
}

static tr_status_t edit_distance(tr_call_t *call) {
  const tr_tensor_t *truth_inputs = &call->inputs[INPUTS_PER_SIDE];
  TR_TRY(output_distances(call, call->inputs, truth_inputs));
  TR_AUTO_GROUPS groups = {0};
  TR_TRY(find_symbols(call, &groups));
  TR_AUTO_TENSOR row = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT32, TR_SHAPE(truth_inputs[VALUES].count + 1), &row));

  const int32_t *symbols = tr_tensor_data(&groups.of_slice);
  cursor_t hypothesis = {.indices = &call->inputs[INDICES], .all_symbols = symbols};
  cursor_t truth = {.indices = &truth_inputs[INDICES], .all_symbols = symbols + call->inputs[VALUES].count};
  tr_shape_t shape = tr_tensor_shape(&call->outputs[0]);
  float *distances = tr_tensor_data(&call->outputs[0]);
  TR_TRY(advance(&hypothesis, shape));
  TR_TRY(advance(&truth, shape));
  for (int64_t place; (place = TR_MIN(hypothesis.place, truth.place)) != INT64_MAX;) {
    int64_t hypothesis_length = hypothesis.place == place ? hypothesis.length : 0;
    int64_t truth_length = truth.place == place ? truth.length : 0;
    float distance =
        (float)levenshtein(hypothesis.symbols, hypothesis_length, truth.symbols, truth_length, tr_tensor_data(&row));
    if (((const edit_distance_t *)call->state)->normalizes) {
      distance = truth_length ? distance / (float)truth_length : INFINITY;
    }
    distances[place] = distance;
    if (hypothesis_length) TR_TRY(advance(&hypothesis, shape));
    if (truth_length) TR_TRY(advance(&truth, shape));
  }
  return TR_OK;
}

static tr_status_t create_edit_distance(const tr_setup_t *setup, void *state) {
  *(edit_distance_t *)state = (edit_distance_t){tr_attr_bool(setup->node, "normalize"), tr_random_id()};
  return TR_OK;
}

static double edit_distance_work(const tr_call_t *call) {
  const tr_tensor_t *truth = &call->inputs[INPUTS_PER_SIDE];
  double places = 1;
  for (int64_t i = 0; i + 1 < TR_MIN(TR_MIN(call->inputs[SHAPE].count, truth[SHAPE].count), TR_MAX_RANK); i++) {
    double size = (double)TR_MAX(tr_tensor_int(&call->inputs[SHAPE], i), tr_tensor_int(&truth[SHAPE], i));
    places = TR_MIN(places * TR_MAX(size, 0), 0x1p64);
  }
  return places + (16 + (double)call->inputs[VALUES].count) * (16 + (double)truth[VALUES].count);
}

const tr_kernel_def_t tr_edit_distance_kernels[] = {
    {"EditDistance(hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, truth_indices: int64, "
     "truth_values: T, truth_shape: int64) -> (output: float); normalize: bool = true; T: {bool, numbers, string}",
     .state_size = sizeof(edit_distance_t), .create = create_edit_distance, .compute = edit_distance,
     .work = edit_distance_work},
    {0},
};

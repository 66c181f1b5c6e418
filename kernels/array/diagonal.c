// Ops on the diagonals of matrices. Diagonal 0 is the main one, and those above it are positive.
#include "kernels/array/tables.h"
#include "kernels/common/outputs.h"
#include "kernels/common/strided.h"

// A band of diagonals in a batch of matrices. Packed, each diagonal is a row of `length`, the highest one first.
typedef struct {
  int64_t lowest, highest;
  int64_t rows, columns;
  int64_t length;
} band_t;

// Whether diagonals that are too short for their packed row lie at its right end.
typedef struct {
  bool above, below;
} alignment_t;

static int64_t diagonal_count(const band_t *band) { return band->highest - band->lowest + 1; }

static void copy_band(const tr_call_t *call, const band_t *band, alignment_t right, bool packs, tr_tensor_t *matrices,
                      tr_tensor_t *packed) {
  if (matrices->count == 0 || packed->count == 0) return;
  int64_t matrix_size = band->rows * band->columns;
  int64_t packed_size = diagonal_count(band) * band->length;
  for (int64_t diagonal = band->lowest; diagonal <= band->highest; diagonal++) {
    int64_t row = TR_MAX(-diagonal, 0);
    int64_t column = TR_MAX(diagonal, 0);
    int64_t length = TR_MIN(band->rows - row, band->columns - column);
    if (length <= 0) continue;
    bool is_right = (diagonal < 0 || right.above) && (diagonal > 0 || right.below);
    int64_t in_packed = (band->highest - diagonal) * band->length + (is_right ? band->length - length : 0);
    int64_t in_matrix = row * band->columns + column;
    tr_box_t box;
    tr_box_init(&box);
    if (packs) {
      tr_box_add(&box, matrices->count / matrix_size, packed_size, matrix_size);
      tr_box_add(&box, length, 1, band->columns + 1);
      tr_box_copy(call, &box, packed, in_packed, matrices, in_matrix);
    } else {
      tr_box_add(&box, matrices->count / matrix_size, matrix_size, packed_size);
      tr_box_add(&box, length, band->columns + 1, 1);
      tr_box_copy(call, &box, matrices, in_matrix, packed, in_packed);
    }
  }
}

static tr_status_t diag(tr_call_t *call) {
  tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_check_min_rank(input, "diagonal", 1));
  tr_dims_t shape;
  tr_dims_set(&shape, tr_tensor_shape(input));
  TR_TRY(tr_dims_append(&shape, tr_tensor_shape(input)));
  TR_TRY(tr_call_output(call, 0, input->dtype, tr_dims_shape(&shape)));
  tr_fill_zeros(call, &call->outputs[0]);
  band_t band = {.rows = input->count, .columns = input->count, .length = input->count};
  copy_band(call, &band, (alignment_t){0}, false, &call->outputs[0], input);
  return TR_OK;
}

static double diag_work(const tr_call_t *call) { return (double)call->inputs[0].count * (double)call->inputs[0].count; }

static tr_status_t diag_part(tr_call_t *call) {
  tr_shape_t shape = tr_tensor_shape(&call->inputs[0]);
  tr_shape_t half = tr_shape_part(shape, 0, shape.rank / 2);
  TR_REQUIRE(half.rank > 0 && tr_shape_equal(half, tr_shape_part(shape, half.rank, shape.rank)),
             "shape %s is not made of two equal halves", TR_SHAPE_TEXT(shape));
  TR_TRY(tr_call_output(call, 0, call->inputs[0].dtype, half));
  int64_t size = call->outputs[0].count;
  band_t band = {.rows = size, .columns = size, .length = size};
  copy_band(call, &band, (alignment_t){0}, true, &call->inputs[0], &call->outputs[0]);
  return TR_OK;
}

static tr_status_t create_alignment(const tr_setup_t *setup, void *state) {
  if (!tr_op_find_attr(setup->node->op, "align")) return TR_OK;
  tr_str_t below = tr_attr_string(setup->node, "align");
  tr_str_t above = tr_str_split(&below, '_');
  *(alignment_t *)state = (alignment_t){tr_str_is(above, "RIGHT"), tr_str_is(below, "RIGHT")};
  return TR_OK;
}

// Reads `k`. The first versions of the ops have no such input, and take the main diagonal.
static tr_status_t read_diagonals(const tr_call_t *call, int index, band_t *out_band) {
  *out_band = (band_t){0};
  if (index >= call->input_count) return TR_OK;
  const tr_tensor_t *k = &call->inputs[index];
  TR_REQUIRE(k->rank <= 1 && k->count >= 1 && k->count <= 2, "k must be one or two values, but has shape %s",
             TR_TENSOR_SHAPE_TEXT(k));
  *out_band = (band_t){.lowest = tr_tensor_int(k, 0), .highest = tr_tensor_int(k, k->count - 1)};
  TR_REQUIRE(out_band->lowest <= out_band->highest, "k[0] = %" PRId64 " is above k[1] = %" PRId64, out_band->lowest,
             out_band->highest);
  return TR_OK;
}

// Fills the output with `padding_value`, which is the last of several inputs, or else with zeros.
static tr_status_t output_padding(tr_call_t *call, const tr_dims_t *shape) {
  const tr_tensor_t *value = &call->inputs[call->input_count - 1];
  if (call->input_count > 1) TR_TRY(tr_check_rank(value, "padding_value", 0));
  TR_TRY(tr_call_output(call, 0, value->dtype, tr_dims_shape(shape)));
  if (call->input_count > 1) {
    tr_fill(call, &call->outputs[0], value);
  } else {
    tr_fill_zeros(call, &call->outputs[0]);
  }
  return TR_OK;
}

// Finds the size of the matrices that MatrixDiag makes.
static tr_status_t band_of_packed(const tr_call_t *call, band_t *out_band) {
  tr_shape_t packed = tr_tensor_shape(&call->inputs[0]);
  TR_TRY(read_diagonals(call, 1, out_band));
  int64_t count = diagonal_count(out_band);
  TR_TRY(tr_check_min_rank(&call->inputs[0], "diagonal", count > 1 ? 2 : 1));
  TR_REQUIRE(count == 1 || packed.dims[packed.rank - 2] == count,
             "k names %" PRId64 " diagonals, but diagonal has shape %s", count, TR_SHAPE_TEXT(packed));
  int64_t rows = -1;
  int64_t columns = -1;
  if (call->input_count > 1) {
    TR_TRY(tr_read_int(&call->inputs[2], "num_rows", &rows));
    TR_TRY(tr_read_int(&call->inputs[3], "num_cols", &columns));
  }
  out_band->length = packed.dims[packed.rank - 1];
  TR_REQUIRE(out_band->length <= INT64_MAX / 2, "diagonals of shape %s are too long", TR_SHAPE_TEXT(packed));
  int64_t least_rows = out_band->length - TR_MIN(out_band->highest, 0);
  int64_t least_columns = out_band->length + TR_MAX(out_band->lowest, 0);
  if (rows == -1 && columns == -1) rows = columns = TR_MAX(least_rows, least_columns);
  out_band->rows = rows == -1 ? least_rows : rows;
  out_band->columns = columns == -1 ? least_columns : columns;
  TR_REQUIRE(TR_MIN(out_band->rows - least_rows, out_band->columns - least_columns) == 0,
             "diagonals of shape %s are not those of a matrix of %" PRId64 " by %" PRId64, TR_SHAPE_TEXT(packed),
             out_band->rows, out_band->columns);
  return TR_OK;
}

static tr_status_t matrix_diag(tr_call_t *call) {
  band_t band;
  TR_TRY(band_of_packed(call, &band));
  tr_shape_t packed = tr_tensor_shape(&call->inputs[0]);
  tr_dims_t shape;
  tr_dims_set(&shape, tr_shape_part(packed, 0, packed.rank - (diagonal_count(&band) > 1 ? 2 : 1)));
  TR_TRY(tr_dims_append(&shape, TR_SHAPE(band.rows, band.columns)));
  TR_TRY(output_padding(call, &shape));
  copy_band(call, &band, *(const alignment_t *)call->state, false, &call->outputs[0], &call->inputs[0]);
  return TR_OK;
}

static double matrix_diag_work(const tr_call_t *call) {
  band_t band;
  tr_status_t status = band_of_packed(call, &band);
  tr_status_free(status);
  if (status) return 0;
  tr_shape_t packed = tr_tensor_shape(&call->inputs[0]);
  return (double)tr_shape_product(packed, 0, packed.rank - 1) / (double)diagonal_count(&band) * (double)band.rows *
         (double)band.columns;
}

// Finds the band of the matrices in input 0 that input `k_index` names, and the shape that it has when packed.
static tr_status_t band_of_matrices(const tr_call_t *call, int k_index, band_t *out_band, tr_dims_t *out_packed) {
  tr_shape_t shape = tr_tensor_shape(&call->inputs[0]);
  TR_TRY(tr_check_min_rank(&call->inputs[0], "input", 2));
  TR_TRY(read_diagonals(call, k_index, out_band));
  int64_t rows = out_band->rows = shape.dims[shape.rank - 2];
  int64_t columns = out_band->columns = shape.dims[shape.rank - 1];
  int64_t ends[] = {out_band->lowest, out_band->highest};
  for (size_t i = 0; i < TR_COUNT_OF(ends); i++) {
    TR_REQUIRE(ends[i] == 0 || (ends[i] > -rows && ends[i] < columns), "shape %s has no diagonal %" PRId64,
               TR_SHAPE_TEXT(shape), ends[i]);
  }
  out_band->length = TR_MIN(rows + TR_MIN(out_band->highest, 0), columns - TR_MAX(out_band->lowest, 0));
  tr_dims_set(out_packed, tr_shape_part(shape, 0, shape.rank - 2));
  if (diagonal_count(out_band) > 1) out_packed->dims[out_packed->rank++] = diagonal_count(out_band);
  out_packed->dims[out_packed->rank++] = out_band->length;
  return TR_OK;
}

static tr_status_t matrix_diag_part(tr_call_t *call) {
  band_t band;
  tr_dims_t packed;
  TR_TRY(band_of_matrices(call, 1, &band, &packed));
  TR_TRY(output_padding(call, &packed));
  copy_band(call, &band, *(const alignment_t *)call->state, true, &call->inputs[0], &call->outputs[0]);
  return TR_OK;
}

static tr_status_t matrix_set_diag(tr_call_t *call) {
  band_t band;
  tr_dims_t packed;
  TR_TRY(band_of_matrices(call, 2, &band, &packed));
  TR_TRY(tr_check_shape(&call->inputs[1], "diagonal", tr_dims_shape(&packed)));
  TR_TRY(tr_forward_writable(call));
  copy_band(call, &band, *(const alignment_t *)call->state, false, &call->outputs[0], &call->inputs[1]);
  return TR_OK;
}

static void keep_band(void *context, int64_t begin, int64_t end) {
  const tr_call_t *call = context;
  const tr_tensor_t *input = &call->inputs[0];
  int64_t rows = tr_tensor_dims(input)[input->rank - 2];
  int64_t columns = tr_tensor_dims(input)[input->rank - 1];
  int64_t below = tr_tensor_int(&call->inputs[1], 0);
  int64_t above = tr_tensor_int(&call->inputs[2], 0);
  size_t size = tr_dtype_size(input->dtype);
  for (int64_t i = begin; i < end; i++) {
    int64_t row = i % rows;
    size_t start = size * (size_t)(below < 0 ? 0 : TR_MIN(TR_MAX(row - below, 0), columns));
    size_t stop = size * (size_t)(above < 0 ? columns : TR_MIN(row + above + 1, columns));
    const char *from = tr_tensor_element(input, i * columns);
    char *to = tr_tensor_element(&call->outputs[0], i * columns);
    memset(to, 0, start);
    if (to != from) memcpy(to + start, from + start, stop - start);
    memset(to + stop, 0, size * (size_t)columns - stop);
  }
}

static tr_status_t matrix_band_part(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_check_min_rank(input, "input", 2));
  const int64_t *matrix = tr_tensor_dims(input) + input->rank - 2;
  int64_t below;
  int64_t above;
  TR_TRY(tr_read_int(&call->inputs[1], "num_lower", &below));
  TR_TRY(tr_read_int(&call->inputs[2], "num_upper", &above));
  TR_REQUIRE(below <= matrix[0] && above <= matrix[1],
             "num_lower = %" PRId64 " and num_upper = %" PRId64 " do not fit in shape %s", below, above,
             TR_TENSOR_SHAPE_TEXT(input));
  if (input->count == 0) return tr_forward_input(call);
  TR_TRY(tr_call_output_like(call, 0, 0));
  tr_call_shard(call, input->count / matrix[1], 10 + 0.4 * (double)matrix[1], keep_band, call);
  return TR_OK;
}

#define ALIGN "; align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'"
#define BANDED(function) .state_size = sizeof(alignment_t), .create = create_alignment, .compute = (function)
#define DIAG_ARGUMENTS \
  "(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T) -> (output: T); T: type"
#define PART_ARGUMENTS "(input: T, k: int32, padding_value: T) -> (diagonal: T); T: type"
#define SET_ARGUMENTS "(input: T, diagonal: T, k: int32) -> (output: T); T: type"

const tr_kernel_def_t tr_diagonal_kernels[] = {
    {"Diag(diagonal: T) -> (output: T); T: {numbers}", .compute = diag, .work = diag_work},
    {"DiagPart(input: T) -> (diagonal: T); T: {numbers}", .compute = diag_part},
    {"MatrixDiag(diagonal: T) -> (output: T); T: type", BANDED(matrix_diag), .work = matrix_diag_work},
    {"MatrixDiagV2" DIAG_ARGUMENTS, BANDED(matrix_diag), .work = matrix_diag_work},
    {"MatrixDiagV3" DIAG_ARGUMENTS ALIGN, BANDED(matrix_diag), .work = matrix_diag_work},
    {"MatrixDiagPart(input: T) -> (diagonal: T); T: type", BANDED(matrix_diag_part)},
    {"MatrixDiagPartV2" PART_ARGUMENTS, BANDED(matrix_diag_part)},
    {"MatrixDiagPartV3" PART_ARGUMENTS ALIGN, BANDED(matrix_diag_part)},
    {"MatrixSetDiag(input: T, diagonal: T) -> (output: T); T: type", BANDED(matrix_set_diag)},
    {"MatrixSetDiagV2" SET_ARGUMENTS, BANDED(matrix_set_diag)},
    {"MatrixSetDiagV3" SET_ARGUMENTS ALIGN, BANDED(matrix_set_diag)},
    {"MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T); T: {bool, numbers}; "
     "Tindex: {int32, int64} = int64",
     .compute = matrix_band_part},
    {0},
};

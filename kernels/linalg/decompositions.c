// The ops that decompose or solve each matrix of a batch. All of them compute in double precision.
#include "kernels/common/broadcast.h"
#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/common/pieces.h"
#include "kernels/linalg/family.h"
#include "kernels/linalg/lapack.h"

// LAPACK counts elements, its work space's too, in 32 bits.
enum { MAX_MATRIX_ELEMENTS = 1 << 28, MATRIX_NANOS = 500 };

typedef struct {
  tr_matrix_method_t method;
  tr_matrix_problem_t options;
  tr_dtype_t output_dtypes[TR_MAX_FACTORS];
} decomposition_t;

static bool flag(const tr_node_t *node, const char *name, bool otherwise) {
  return tr_op_find_attr(node->op, name) ? tr_attr_bool(node, name) : otherwise;
}

static tr_status_t create_decomposition(const tr_setup_t *setup, void *state) {
  decomposition_t *op = state;
  const tr_node_t *node = setup->node;
  op->method = *(const tr_matrix_method_t *)setup->def->data;
  op->options = (tr_matrix_problem_t){.is_adjoint = flag(node, "adjoint", false),
                                      .is_lower = flag(node, "lower", false),
                                      .is_full = flag(node, "full_matrices", false),
                                      .omits_vectors = !flag(node, "compute_uv", flag(node, "compute_v", true))};
  for (int i = 0; i < node->output_count; i++) op->output_dtypes[i] = tr_type_dtype(node->output_types[i]);
  return TR_OK;
}

// The shape of what one matrix gives to an output.
typedef struct {
  int rank;
  int64_t dims[2];
} factor_t;

static factor_t factor_of(tr_matrix_method_t method, const tr_matrix_problem_t *problem, int index) {
  int64_t rows = problem->rows;
  int64_t columns = problem->columns;
  int64_t rank = TR_MIN(rows, columns);
  int64_t inner = problem->is_full ? rows : rank;
  switch (method) {
    case TR_DETERMINANT:
    case TR_LOG_DETERMINANT: return (factor_t){0};
    case TR_LU: return (factor_t){2 - index, {rows, rows}};
    case TR_QR: return index == 0 ? (factor_t){2, {rows, inner}} : (factor_t){2, {inner, columns}};
    case TR_SELF_ADJOINT_EIGEN: return (factor_t){1 + index, {rows, rows}};
    case TR_SOLVE:
    case TR_TRIANGULAR_SOLVE: return (factor_t){2, {rows, problem->right_columns}};
    case TR_SVD:
      if (index == 2) return (factor_t){2, {columns, problem->is_full ? columns : rank}};
      return index == 1 ? (factor_t){2, {rows, inner}} : (factor_t){1, {rank}};
    default: return (factor_t){2, {rows, rows}};
  }
}

typedef struct {
  const tr_call_t *call;
  tr_matrix_method_t method;
  tr_matrix_problem_t problem;
  int64_t count;  // Of matrices.
  tr_broadcast_t broadcast;
  tr_tensor_t inputs[2];
  tr_tensor_t outputs[TR_MAX_FACTORS];
} batch_t;

static void batch_deinit(batch_t *batch) {
  for (size_t i = 0; i < TR_COUNT_OF(batch->inputs); i++) tr_tensor_release(&batch->inputs[i]);
  for (size_t i = 0; i < TR_COUNT_OF(batch->outputs); i++) tr_tensor_release(&batch->outputs[i]);
}

static tr_status_t solve_matrices(void *context, int64_t begin, int64_t end) {
  const batch_t *batch = context;
  tr_matrix_problem_t problem = batch->problem;
  tr_memory_t *memory = tr_call_memory(batch->call);
  tr_dtype_t dtype = batch->inputs[0].dtype;
  int64_t scratch_rows = batch->method == TR_SVD && !problem.omits_vectors ? factor_of(TR_SVD, &problem, 2).dims[1] : 1;
  TR_AUTO_TENSOR matrix = {0};
  TR_AUTO_TENSOR scratch = {0};
  TR_AUTO_TENSOR pivots = {0};
  TR_TRY(tr_tensor_create(memory, dtype, TR_SHAPE(problem.rows, problem.columns), &matrix));
  TR_TRY(tr_tensor_create(memory, dtype, TR_SHAPE(scratch_rows, problem.columns), &scratch));
  TR_TRY(tr_tensor_create(memory, TR_INT32, TR_SHAPE(problem.columns), &pivots));
  problem.matrix = tr_tensor_data(&matrix);
  problem.scratch = tr_tensor_data(&scratch);
  problem.pivots = tr_tensor_data(&pivots);
  for (int64_t i = begin; i < end; i++) {
    int64_t first = tr_broadcast_offset(&batch->broadcast, 0, i) * matrix.count;
    memcpy(problem.matrix, tr_tensor_element(&batch->inputs[0], first), tr_tensor_bytes(&matrix));
    first = tr_broadcast_offset(&batch->broadcast, 1, i) * problem.rows * problem.right_columns;
    problem.right_side = tr_tensor_element(&batch->inputs[1], first);
    for (int j = 0; j < batch->call->output_count; j++) {
      problem.outputs[j] = tr_tensor_element(&batch->outputs[j], i * (batch->outputs[j].count / batch->count));
    }
    TR_TRY(tr_status_annotate(tr_lapack_solve(batch->method, dtype, &problem), "matrix %" PRId64, i));
  }
  return TR_OK;
}

static tr_status_t read_matrices(const tr_tensor_t *tensor, tr_shape_t *out_batch, int *out_rows, int *out_columns) {
  TR_TRY(tr_check_min_rank(tensor, "a batch of matrices", 2));
  *out_batch = tr_shape_part(tr_tensor_shape(tensor), 0, tensor->rank - 2);
  const int64_t *sides = tr_tensor_dims(tensor) + out_batch->rank;
  TR_REQUIRE(TR_MAX(sides[0], 1) * TR_MAX(sides[1], 1) <= MAX_MATRIX_ELEMENTS, "matrices of shape %s are too large",
             TR_TENSOR_SHAPE_TEXT(tensor));
  *out_rows = (int)sides[0];
  *out_columns = (int)sides[1];
  return TR_OK;
}

// Checks the inputs, and gives the batch shape of each.
static tr_status_t read_problem(const tr_call_t *call, tr_matrix_problem_t *problem, tr_shape_t *out_batches) {
  tr_matrix_method_t method = ((const decomposition_t *)call->state)->method;
  TR_TRY(read_matrices(&call->inputs[0], &out_batches[0], &problem->rows, &problem->columns));
  TR_REQUIRE(method == TR_QR || method == TR_SVD || problem->rows == problem->columns,
             "the matrices must be square, but have shape %s", TR_TENSOR_SHAPE_TEXT(&call->inputs[0]));
  out_batches[1] = out_batches[0];
  if (call->input_count == 1) return TR_OK;
  int rows = 0;
  TR_TRY(read_matrices(&call->inputs[1], &out_batches[1], &rows, &problem->right_columns));
  TR_REQUIRE(rows == problem->rows && (method == TR_TRIANGULAR_SOLVE || tr_shape_equal(out_batches[0], out_batches[1])),
             "right sides of shape %s do not go with matrices of shape %s", TR_TENSOR_SHAPE_TEXT(&call->inputs[1]),
             TR_TENSOR_SHAPE_TEXT(&call->inputs[0]));
  return TR_OK;
}

// Vectors that are not asked for are given as a scalar zero.
static tr_status_t create_factor(batch_t *batch, tr_shape_t batch_shape, int index) {
  tr_dims_t shape;
  shape.rank = 0;
  if (index == 0 || !batch->problem.omits_vectors) {
    factor_t factor = factor_of(batch->method, &batch->problem, index);
    tr_shape_t sides = {factor.rank, factor.dims};
    TR_REQUIRE(tr_shape_product(sides, 0, sides.rank) <= MAX_MATRIX_ELEMENTS, "a factor of shape %s is too large",
               TR_SHAPE_TEXT(sides));
    tr_dims_set(&shape, batch_shape);
    TR_TRY(tr_dims_append(&shape, sides));
  }
  return tr_tensor_create_zeros(tr_call_memory(batch->call), batch->inputs[0].dtype, tr_dims_shape(&shape),
                                &batch->outputs[index]);
}

static tr_status_t compute_decomposition(tr_call_t *call) {
  const decomposition_t *op = call->state;
  TR_CLEANUP(batch_deinit) batch_t batch = {.call = call, .method = op->method, .problem = op->options};
  tr_shape_t batches[2];
  TR_TRY(read_problem(call, &batch.problem, batches));
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_broadcast_shapes(batches[0], batches[1], dims, &shape));
  tr_dtype_t dtype = tr_dtype_in(call->inputs[0].dtype, TR_COMPLEXES) ? TR_COMPLEX128 : TR_DOUBLE;
  for (int i = 0; i < call->input_count; i++) TR_TRY(tr_call_convert(call, &call->inputs[i], dtype, &batch.inputs[i]));
  bool has_results = false;
  for (int i = 0; i < call->output_count; i++) {
    TR_TRY(create_factor(&batch, shape, i));
    has_results |= batch.outputs[i].count > 0 && (i == 0 || !op->options.omits_vectors);
  }
  if (has_results) {
    batch.count = tr_shape_product(shape, 0, shape.rank);
    tr_broadcast_init(&batch.broadcast, shape, batches, 2);
    const tr_matrix_problem_t *problem = &batch.problem;
    double nanos =
        MATRIX_NANOS + (double)problem->rows * problem->columns * (problem->columns + problem->right_columns);
    TR_TRY(tr_call_pieces(call, batch.count, tr_piece_size(call, batch.count, batch.count, nanos), nanos,
                          solve_matrices, &batch));
  }
  for (int i = 0; i < call->output_count; i++) {
    TR_TRY(tr_call_convert(call, &batch.outputs[i], op->output_dtypes[i], &call->outputs[i]));
  }
  return TR_OK;
}

// An upper bound.
static double decomposition_work(const tr_call_t *call) {
  double work = MATRIX_NANOS;
  for (int i = 0; i < call->input_count; i++) {
    for (int j = 0; j < call->inputs[i].rank; j++) work *= (double)tr_tensor_dims(&call->inputs[i])[j] + 1;
  }
  return work;
}

#define BY(method)                                                                                                    \
  .data = &(const tr_matrix_method_t){method}, .state_size = sizeof(decomposition_t), .create = create_decomposition, \
  .compute = compute_decomposition, .work = decomposition_work
#define DTYPES "T: {floats, complexes}"

const tr_kernel_def_t tr_decomposition_kernels[] = {
    {"Cholesky(input: T) -> (output: T); " DTYPES, BY(TR_CHOLESKY)},
    {"LogMatrixDeterminant(input: T) -> (sign: T, log_abs_determinant: T); " DTYPES, BY(TR_LOG_DETERMINANT)},
    {"Lu(input: T) -> (lu: T, p: output_idx_type); output_idx_type: {int32, int64} = int32; " DTYPES, BY(TR_LU)},
    {"MatrixDeterminant(input: T) -> (output: T); " DTYPES, BY(TR_DETERMINANT)},
    {"MatrixInverse(input: T) -> (output: T); adjoint: bool = false; " DTYPES, BY(TR_INVERSE)},
    {"MatrixSolve(matrix: T, rhs: T) -> (output: T); adjoint: bool = false; " DTYPES, BY(TR_SOLVE)},
    {"MatrixTriangularSolve(matrix: T, rhs: T) -> (output: T); lower: bool = true; adjoint: bool = false; " DTYPES,
     BY(TR_TRIANGULAR_SOLVE)},
    {"Qr(input: T) -> (q: T, r: T); full_matrices: bool = false; " DTYPES, BY(TR_QR)},
    {"SelfAdjointEigV2(input: T) -> (e: T, v: T); compute_v: bool = true; " DTYPES, BY(TR_SELF_ADJOINT_EIGEN)},
    {"Svd(input: T) -> (s: T, u: T, v: T); compute_uv: bool = true; full_matrices: bool = false; " DTYPES, BY(TR_SVD)},
    {0},
};

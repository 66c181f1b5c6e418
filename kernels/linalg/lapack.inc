// The methods of lapack.h.

#if TR_IS(TR_EACH_DOUBLE)
#define ROUTINE(name, ...) LAPACKE_d##name(LAPACK_ROW_MAJOR, __VA_ARGS__)
#define MAKE_Q LAPACKE_dorgqr
#define EIGENVECTORS LAPACKE_dsyevd
#define TRIANGULAR_SOLVE dtrsm_
#define CONJUGATE(value) (value)
#else
#define ROUTINE(name, ...) LAPACKE_z##name(LAPACK_ROW_MAJOR, __VA_ARGS__)
#define MAKE_Q LAPACKE_zungqr
#define EIGENVECTORS LAPACKE_zheevd
#define TRIANGULAR_SOLVE ztrsm_
#define CONJUGATE(value) conj(value)
#endif

static void TR_FN(set_diagonal)(TR_T *matrix, int rows, int columns) {
  for (int64_t i = 0; i < TR_MIN(rows, columns); i++) matrix[i * columns + i] = 1;
}

static void TR_FN(fill_with_nan)(TR_T *matrix, int64_t rows, int columns) {
  for (int64_t i = 0; i < rows * columns; i++) matrix[i] = NAN;
}

static bool TR_FN(is_finite)(const tr_matrix_problem_t *problem, bool is_only_lower) {
  for (int64_t i = 0; i < problem->rows; i++) {
    const TR_T *row = (const TR_T *)problem->matrix + i * problem->columns;
    for (int64_t j = 0; j < (is_only_lower ? i + 1 : problem->columns); j++) {
      if (row[j] * 0 != 0) return false;
    }
  }
  return true;
}

// LAPACK gives real values, where the op's are of the matrix's dtype.
static void TR_FN(widen_in_place)(void *values, int count) {
  for (int i = count - 1; i >= 0; i--) {
    double value;
    memcpy(&value, (double *)values + i, sizeof value);
    ((TR_T *)values)[i] = value;
  }
}

static tr_status_t TR_FN(cholesky)(const tr_matrix_problem_t *problem) {
  int size = problem->rows;
  const TR_T *matrix = problem->matrix;
  int result = ROUTINE(potrf_work, 'L', size, problem->matrix, TR_MAX(size, 1));
  for (int64_t i = 0; i < size; i++) {
    TR_T *row = (TR_T *)problem->outputs[0] + i * size;
    for (int64_t j = 0; j <= i; j++) row[j] = result == 0 ? matrix[i * size + j] : NAN;
  }
  return check(result);
}

static tr_status_t TR_FN(factorize)(const tr_matrix_problem_t *problem, bool must_be_invertible) {
  int size = problem->rows;
  TR_TRY(check(ROUTINE(getrf_work, size, size, problem->matrix, TR_MAX(size, 1), problem->pivots)));
  for (int64_t i = 0; must_be_invertible && i < size; i++) {
    TR_REQUIRE(fabs(((TR_T *)problem->matrix)[i * size + i]) > 0, "the matrix is not invertible");
  }
  return TR_OK;
}

static tr_status_t TR_FN(lu)(const tr_matrix_problem_t *problem) {
  int size = problem->rows;
  TR_TRY(TR_FN(factorize)(problem, true));
  memcpy(problem->outputs[0], problem->matrix, (size_t)size * (size_t)size * sizeof(TR_T));
  TR_T *order = problem->outputs[1];
  for (int i = 0; i < size; i++) order[i] = i;
  for (int i = 0; i < size; i++) {
    TR_T row = order[problem->pivots[i] - 1];
    order[problem->pivots[i] - 1] = order[i];
    order[i] = row;
  }
  return TR_OK;
}

// As a sign and a logarithm, so that no partial product overflows.
static tr_status_t TR_FN(find_determinant)(const tr_matrix_problem_t *problem, TR_T *out_sign, TR_T *out_logarithm) {
  TR_TRY(TR_FN(factorize)(problem, false));
  *out_sign = 1;
  *out_logarithm = 0;
  for (int64_t i = 0; i < problem->rows; i++) {
    TR_T pivot = ((TR_T *)problem->matrix)[i * problem->rows + i];
    *out_sign *= pivot == 0 ? 0 : (problem->pivots[i] == i + 1 ? pivot : -pivot) / fabs(pivot);
    *out_logarithm += log(fabs(pivot));
  }
  return TR_OK;
}

static tr_status_t TR_FN(log_determinant)(const tr_matrix_problem_t *problem) {
  return TR_FN(find_determinant)(problem, problem->outputs[0], problem->outputs[1]);
}

static tr_status_t TR_FN(determinant)(const tr_matrix_problem_t *problem) {
  TR_T logarithm;
  TR_TRY(TR_FN(find_determinant)(problem, problem->outputs[0], &logarithm));
  *(TR_T *)problem->outputs[0] *= exp(creal(logarithm));
  return TR_OK;
}

// The output starts as the right side.
static tr_status_t TR_FN(solve_in_place)(const tr_matrix_problem_t *problem, int columns) {
  int size = problem->rows;
  if (size == 0 || columns == 0) return TR_OK;
  TR_TRY(TR_FN(factorize)(problem, true));
  return check(ROUTINE(getrs_work, problem->is_adjoint ? 'C' : 'N', size, columns, problem->matrix, size,
                       problem->pivots, problem->outputs[0], columns));
}

static tr_status_t TR_FN(inverse)(const tr_matrix_problem_t *problem) {
  TR_FN(set_diagonal)(problem->outputs[0], problem->rows, problem->rows);
  return TR_FN(solve_in_place)(problem, problem->rows);
}

static void TR_FN(copy_right_side)(const tr_matrix_problem_t *problem) {
  memcpy(problem->outputs[0], problem->right_side,
         (size_t)problem->rows * (size_t)problem->right_columns * sizeof(TR_T));
}

static tr_status_t TR_FN(solve)(const tr_matrix_problem_t *problem) {
  TR_FN(copy_right_side)(problem);
  return TR_FN(solve_in_place)(problem, problem->right_columns);
}

// BLAS sees each matrix transposed, so it is asked to solve from the right, with the other triangle.
static tr_status_t TR_FN(triangular_solve)(const tr_matrix_problem_t *problem) {
  const TR_T one = 1;
  TR_FN(copy_right_side)(problem);
  TRIANGULAR_SOLVE("R", problem->is_lower ? "U" : "L", problem->is_adjoint ? "C" : "N", "N", &problem->right_columns,
                   &problem->rows, &one, problem->matrix, &problem->rows, problem->outputs[0], &problem->right_columns,
                   1, 1, 1, 1);
  return TR_OK;
}

static tr_status_t TR_FN(qr)(const tr_matrix_problem_t *problem) {
  int rows = problem->rows;
  int columns = problem->columns;
  int rank = TR_MIN(rows, columns);
  int inner = problem->is_full ? rows : rank;
  TR_T *q = problem->outputs[0];
  TR_T *r = problem->outputs[1];
  if (rank == 0) {
    TR_FN(set_diagonal)(q, rows, inner);
    return TR_OK;
  }
  if (!TR_FN(is_finite)(problem, false)) {
    TR_FN(fill_with_nan)(q, rows, inner);
    TR_FN(fill_with_nan)(r, inner, columns);
    return TR_OK;
  }
  TR_TRY(check(ROUTINE(geqrf, rows, columns, problem->matrix, columns, problem->scratch)));
  for (int64_t i = 0; i < rows; i++) {
    const TR_T *row = (const TR_T *)problem->matrix + i * columns;
    for (int64_t j = 0; j < columns; j++) *(j < i ? &q[i * inner + j] : &r[i * columns + j]) = row[j];
  }
  return check(MAKE_Q(LAPACK_ROW_MAJOR, rows, inner, rank, q, inner, problem->scratch));
}

static tr_status_t TR_FN(svd)(const tr_matrix_problem_t *problem) {
  int rows = problem->rows;
  int columns = problem->columns;
  int rank = TR_MIN(rows, columns);
  int left = problem->omits_vectors ? 0 : problem->is_full ? rows : rank;
  int right = problem->omits_vectors ? 0 : problem->is_full ? columns : rank;
  TR_T *u = problem->outputs[1];
  TR_T *v = problem->outputs[2];
  if (rank == 0) {
    TR_FN(set_diagonal)(u, rows, left);
    TR_FN(set_diagonal)(v, columns, right);
    return TR_OK;
  }
  if (!TR_FN(is_finite)(problem, false)) {
    TR_FN(fill_with_nan)(problem->outputs[0], 1, rank);
    TR_FN(fill_with_nan)(u, rows, left);
    TR_FN(fill_with_nan)(v, columns, right);
    return TR_OK;
  }
  const char *job = problem->omits_vectors ? "N" : problem->is_full ? "A" : "S";
  TR_T *v_adjoint = problem->scratch;
  int result = ROUTINE(gesdd, *job, rows, columns, problem->matrix, columns, problem->outputs[0], u, TR_MAX(left, 1),
                       v_adjoint, columns);
  TR_REQUIRE(result <= 0, "the singular values did not converge");
  TR_TRY(check(result));
  TR_FN(widen_in_place)(problem->outputs[0], rank);
  for (int64_t i = 0; i < columns; i++) {
    for (int64_t j = 0; j < right; j++) v[i * right + j] = CONJUGATE(v_adjoint[j * columns + i]);
  }
  return TR_OK;
}

static tr_status_t TR_FN(self_adjoint_eigen)(const tr_matrix_problem_t *problem) {
  int size = problem->rows;
  TR_REQUIRE(TR_FN(is_finite)(problem, true), "the matrix has an element that is not finite");
  int result = EIGENVECTORS(LAPACK_ROW_MAJOR, problem->omits_vectors ? 'N' : 'V', 'L', size, problem->matrix, size,
                            problem->outputs[0]);
  TR_REQUIRE(result <= 0, "the eigenvalues did not converge");
  TR_FN(widen_in_place)(problem->outputs[0], size);
  if (!problem->omits_vectors) memcpy(problem->outputs[1], problem->matrix, (size_t)size * (size_t)size * sizeof(TR_T));
  return check(result);
}

static method_fn *const TR_FN(methods)[TR_MATRIX_METHOD_COUNT] = {
    [TR_CHOLESKY] = TR_FN(cholesky),
    [TR_DETERMINANT] = TR_FN(determinant),
    [TR_INVERSE] = TR_FN(inverse),
    [TR_LOG_DETERMINANT] = TR_FN(log_determinant),
    [TR_LU] = TR_FN(lu),
    [TR_QR] = TR_FN(qr),
    [TR_SELF_ADJOINT_EIGEN] = TR_FN(self_adjoint_eigen),
    [TR_SOLVE] = TR_FN(solve),
    [TR_SVD] = TR_FN(svd),
    [TR_TRIANGULAR_SOLVE] = TR_FN(triangular_solve),
};

#undef ROUTINE
#undef MAKE_Q
#undef EIGENVECTORS
#undef TRIANGULAR_SOLVE
#undef CONJUGATE

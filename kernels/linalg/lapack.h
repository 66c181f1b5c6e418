// Decompositions and solutions of one row-major matrix of double or complex128, by LAPACK.
#pragma once

#include "base/status.h"
#include "tensor/dtype.h"

enum { TR_MAX_FACTORS = 3 };

typedef struct {
  int rows;  // These two are those of `matrix`. Either may be zero.
  int columns;
  int right_columns;
  bool is_adjoint;
  bool is_lower;
  bool is_full;  // The orthogonal factors are square.
  bool omits_vectors;
  void *matrix;  // A copy, which may be overwritten.
  const void *right_side;
  void *outputs[TR_MAX_FACTORS];  // Those of the op, all in the matrix's dtype. They start as zeros.
  void *scratch;                  // As large as Svd's last output, and at least as one row.
  int *pivots;                    // One for each column.
} tr_matrix_problem_t;

typedef enum {
  TR_CHOLESKY,
  TR_DETERMINANT,
  TR_INVERSE,
  TR_LOG_DETERMINANT,
  TR_LU,
  TR_QR,
  TR_SELF_ADJOINT_EIGEN,
  TR_SOLVE,
  TR_SVD,
  TR_TRIANGULAR_SOLVE,
  TR_MATRIX_METHOD_COUNT,
} tr_matrix_method_t;

tr_status_t tr_lapack_solve(tr_matrix_method_t method, tr_dtype_t dtype, const tr_matrix_problem_t *problem);

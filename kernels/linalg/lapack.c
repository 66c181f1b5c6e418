#include "kernels/linalg/lapack.h"

#include <lapacke.h>
#include <tgmath.h>

typedef tr_status_t method_fn(const tr_matrix_problem_t *problem);

// From BLAS. The last arguments are the lengths of the strings.
typedef void triangular_solve_fn(const char *side, const char *triangle, const char *transposes, const char *diagonal,
                                 const int *rows, const int *columns, const void *scale, const void *matrix,
                                 const int *stride, void *right_side, const int *right_stride, size_t, size_t, size_t,
                                 size_t);
triangular_solve_fn dtrsm_, ztrsm_;

// LAPACK calls this when it rejects an argument, and then returns an error. Its own version ends the process.
void xerbla_(TR_UNUSED const char *routine, TR_UNUSED const int *argument, TR_UNUSED size_t length) {}

// Positive results mean something of their own for each routine.
static tr_status_t check(int result) {
  if (result == LAPACK_WORK_MEMORY_ERROR || result == LAPACK_TRANSPOSE_MEMORY_ERROR) return tr_out_of_memory();
  return result >= 0 ? TR_OK : tr_error(TR_INTERNAL, "LAPACK rejected argument %d", -result);
}

#define TR_TEMPLATE "kernels/linalg/lapack.inc"
#define TR_EACH (TR_EACH_DOUBLE | TR_EACH_COMPLEX128)
#include "kernels/common/each_dtype.h"

tr_status_t tr_lapack_solve(tr_matrix_method_t method, tr_dtype_t dtype, const tr_matrix_problem_t *problem) {
  return (dtype == TR_DOUBLE ? methods_f64 : methods_c128)[method](problem);
}

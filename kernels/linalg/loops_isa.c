#include "kernels/linalg/loops.h"

enum {
  TILE_ROWS = 6,  // With two vectors for each, the sums take twelve of sixteen registers.
  PANEL_DEPTH = 256,
  MAX_UNTILED_TERMS = 128,
};

// How far apart the elements of a matrix are.
typedef struct {
  int64_t down;
  int64_t across;
} steps_t;

static steps_t steps_of(tr_matrix_t matrix) {
  return matrix.is_transposed ? (steps_t){1, matrix.stride} : (steps_t){matrix.stride, 1};
}

#define TR_TEMPLATE "kernels/linalg/multiply.inc"
#define TR_EACH (TR_EACH_NATIVE_FLOATS | TR_EACH_INDICES)
#include "kernels/common/each_dtype.h"

#define TR_TEMPLATE "kernels/linalg/finish.inc"
#define TR_EACH TR_EACH_NATIVE_FLOATS
#include "kernels/common/each_dtype.h"

const tr_linalg_loops_t TR_PER_ISA(tr_linalg_loops) = {
    .multiply = {TR_ROW_NATIVE_FLOATS(multiply), TR_ROW_INDICES(multiply)},
    .finish = {TR_ROW_NATIVE_FLOATS(finish)},
};

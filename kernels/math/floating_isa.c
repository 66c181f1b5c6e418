#include "kernels/math/formula.h"

// Selu's slope above zero, and how far it falls below.
#define SELU_SCALE 1.0507009873554804934
#define SELU_DEPTH 1.7580993408473768599

#define VECTOR TR_FN(vector)
#define ZEROS ((VECTOR){0})

// As TR_LOOP, for a formula of the vectors `a` and `b`, which have one shape.
#define VECTOR_LOOP(name, arity, formula)                                                                           \
  TR_ALWAYS_INLINE VECTOR TR_FN(name##_formula)(VECTOR a, TR_UNUSED VECTOR b) { return formula; }                   \
  static void TR_FN(name##_run)(const tr_stretch_t *run) { TR_FN(map_vectors)(run, arity, TR_FN(name##_formula)); } \
  static const tr_elementwise_loop_t TR_FN(name) = {TR_FN(name##_run), arity, TR_DTYPE, TR_EQUAL_SHAPES,            \
                                                    sizeof(TR_T) / 3.0F}

// The loop of a function of <math.h>.
#define LIBRARY_LOOP(name) \
  LIBRARY_FUNCTION(name);  \
  VECTOR_LOOP(name, 1, TR_FN(vector_##name)(a))

#define LOOP_VECTORIZES true
#define TR_TEMPLATE "kernels/math/floating.inc"
#define TR_EACH TR_EACH_NATIVE_FLOATS
#include "kernels/common/each_dtype.h"

const tr_loops_t TR_PER_ISA(tr_floating_loops) = {{TR_ROW_NATIVE_FLOATS(floating)}};

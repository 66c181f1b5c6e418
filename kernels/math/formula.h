// Lets a per-dtype template define a tr_elementwise_loop_t by its formula. The formula reads the operands `a`, `b` and
// `c`, and the run's `parameter`. Where they are used, these must be defined:
//
//   LOOP_NANOS       the loop's cost
//   LOOP_VECTORIZES  whether to make a copy of the loop for each way in which operands commonly repeat
#pragma once

#include <tgmath.h>

#include "kernels/common/numeric.h"
#include "kernels/math/loop.h"

typedef void tr_loop_body_fn(const tr_stretch_t *run, int64_t count, unsigned repeats);

// Gives the compiler constants to specialize `body` on.
TR_ALWAYS_INLINE void tr_specialize(const tr_stretch_t *run, int arity, bool broadcasts, tr_loop_body_fn *body) {
  enum { FIRST = 1, SECOND = 2, THIRD = 4 };
  if (run->count == 1) {
    body(run, 1, 0);
  } else if (!broadcasts || !run->repeats) {
    body(run, run->count, 0);
  } else if (arity == 2 && run->repeats == FIRST) {
    body(run, run->count, FIRST);
  } else if (arity == 2) {
    body(run, run->count, SECOND);
  } else if (run->repeats == (SECOND | THIRD)) {
    body(run, run->count, SECOND | THIRD);
  } else {
    body(run, run->count, run->repeats);
  }
}

#define TR_LOOP(name, arity, rule, first_type, result_type, result_dtype, formula)                                    \
  TR_ALWAYS_INLINE void TR_FN(name##_body)(const tr_stretch_t *run, int64_t count, unsigned repeats) {                \
    result_type *out = run->out;                                                                                      \
    const first_type *all_a = run->in[0];                                                                             \
    const TR_T *all_b = run->in[(arity) > 1], *all_c = run->in[(arity)-1];                                            \
    const first_type first_a = *all_a;                                                                                \
    const TR_T first_b = *all_b, first_c = *all_c;                                                                    \
    TR_UNUSED const float parameter = run->parameter;                                                                 \
    TR_INDEPENDENT_ITERATIONS                                                                                         \
    for (int64_t i = 0; i < count; i++) {                                                                             \
      const first_type a = repeats & 1 ? first_a : all_a[i];                                                          \
      TR_UNUSED const TR_T b = repeats & 2 ? first_b : all_b[i], c = (arity) < 3 || repeats & 4 ? first_c : all_c[i]; \
      out[i] = (result_type)(formula);                                                                                \
    }                                                                                                                 \
  }                                                                                                                   \
  static void TR_FN(name##_run)(const tr_stretch_t *run) {                                                            \
    if (LOOP_VECTORIZES) {                                                                                            \
      tr_specialize(run, arity, (arity) > 1 && (rule) == TR_ANY_OPERANDS, TR_FN(name##_body));                        \
    } else {                                                                                                          \
      TR_FN(name##_body)(run, run->count, (arity) > 1 ? run->repeats : 0);                                            \
    }                                                                                                                 \
  }                                                                                                                   \
  static const tr_elementwise_loop_t TR_FN(name) = {TR_FN(name##_run), arity, result_dtype, rule, LOOP_NANOS}

#define TR_UNARY(name, formula) TR_LOOP(name, 1, TR_ANY_OPERANDS, TR_T, TR_T, TR_DTYPE, formula)
#define TR_BINARY(name, formula) TR_LOOP(name, 2, TR_ANY_OPERANDS, TR_T, TR_T, TR_DTYPE, formula)
#define TR_BINARY_WITH(rule, name, formula) TR_LOOP(name, 2, rule, TR_T, TR_T, TR_DTYPE, formula)
#define TR_TERNARY(name, formula) TR_LOOP(name, 3, TR_ANY_OPERANDS, TR_T, TR_T, TR_DTYPE, formula)
#define TR_PREDICATE(name, arity, formula) TR_LOOP(name, arity, TR_ANY_OPERANDS, TR_T, uint8_t, TR_BOOL, formula)

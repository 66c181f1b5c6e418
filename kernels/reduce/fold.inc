// The loops of fold.h for one dtype. LANE_BYTES of independent partial results hide the latency of the op.

typedef TR_T TR_FN(combine_fn)(TR_T so_far, TR_T next);

// `absorb` takes in an element, and `merge` joins two partial results.
TR_ALWAYS_INLINE TR_T TR_FN(fold_row)(const TR_T *in, int64_t length, TR_T identity, TR_FN(combine_fn) * absorb,
                                      TR_FN(combine_fn) * merge) {
  enum { LANES = LANE_BYTES / sizeof(TR_T), FEW_LANES = LANES / 4 };
  TR_T result = identity;
  int64_t done = 0;
  if (LANE_BYTES >= 64 && length >= LANES) {
    TR_T lanes[LANES];
    for (int k = 0; k < LANES; k++) lanes[k] = absorb(identity, in[k]);
    for (done = LANES; done + LANES <= length; done += LANES) {
#pragma GCC unroll 4
      for (int k = 0; k < LANES; k++) lanes[k] = absorb(lanes[k], in[done + k]);
    }
#pragma GCC unroll 1
    for (int k = 0; k < FEW_LANES; k++) {
      lanes[k] =
          merge(merge(lanes[k], lanes[k + FEW_LANES]), merge(lanes[k + 2 * FEW_LANES], lanes[k + 3 * FEW_LANES]));
    }
    for (int k = 0; k < FEW_LANES / 2; k++) result = merge(result, merge(lanes[k], lanes[k + FEW_LANES / 2]));
  }
  for (; done < length; done++) result = absorb(result, in[done]);
  return result;
}

// Four rows at a time, to go over `out` less often.
TR_ALWAYS_INLINE void TR_FN(fold_columns)(TR_T *restrict out, const TR_T *restrict in, int64_t row_count, int64_t width,
                                          int64_t stride, TR_FN(combine_fn) * merge) {
  memcpy(out, in, width * sizeof *out);
  int64_t done = 1;
  for (; LANE_BYTES >= 64 && done + 4 <= row_count; done += 4) {
    const TR_T *row = in + done * stride;
    for (int64_t j = 0; j < width; j++) {
      out[j] = merge(out[j], merge(merge(row[j], row[j + stride]), merge(row[j + 2 * stride], row[j + 3 * stride])));
    }
  }
  for (; done < row_count; done++) {
    for (int64_t j = 0; j < width; j++) out[j] = merge(out[j], in[done * stride + j]);
  }
}

#ifndef FOLD
#define FOLD_ROWS(name, identity, merge)                                                                              \
  static void TR_FN(name##_rows)(void *restrict out, const void *restrict in, int64_t row_count, int64_t length) {    \
    for (int64_t i = 0; i < row_count; i++) {                                                                         \
      ((TR_T *)out)[i] = TR_FN(fold_row)((const TR_T *)in + i * length, length, identity, TR_FN(name), TR_FN(merge)); \
    }                                                                                                                 \
  }

#define FOLD(name, identity, formula)                                                                              \
  TR_ALWAYS_INLINE TR_T TR_FN(name)(TR_T a, TR_T b) { return formula; }                                            \
  FOLD_ROWS(name, identity, name)                                                                                  \
  static void TR_FN(name##_columns)(void *restrict out, const void *restrict in, int64_t row_count, int64_t width, \
                                    int64_t stride) {                                                              \
    TR_FN(fold_columns)(out, in, row_count, width, stride, TR_FN(name));                                           \
  }
#endif

#if TR_IS(TR_EACH_NUMBERS)
FOLD(sum, 0, a + b)
FOLD(product, 1, (a * b))
#endif

#if !TR_IS(TR_EACH_COMPLEXES)
FOLD(minimum, TR_HIGHEST, TR_SMALLER(a, b))
FOLD(maximum, TR_LOWEST, TR_LARGER(a, b))
#endif

#if TR_IS(TR_EACH_FLOATS)
TR_ALWAYS_INLINE TR_T TR_FN(squares)(TR_T a, TR_T b) { return a + b * b; }
FOLD_ROWS(squares, 0, sum)
#endif

static const tr_fold_t TR_FN(folds)[TR_FOLD_COUNT] = {
#if TR_IS(TR_EACH_NUMBERS)
    [TR_SUM] = {TR_FN(sum_rows), TR_FN(sum_columns)},
    [TR_PRODUCT] = {TR_FN(product_rows), TR_FN(product_columns)},
#endif
#if !TR_IS(TR_EACH_COMPLEXES)
    [TR_MINIMUM] = {TR_FN(minimum_rows), TR_FN(minimum_columns)},
    [TR_MAXIMUM] = {TR_FN(maximum_rows), TR_FN(maximum_columns)},
#endif
#if TR_IS(TR_EACH_FLOATS)
    [TR_SUM_OF_SQUARES] = {TR_FN(squares_rows), NULL},
#endif
};

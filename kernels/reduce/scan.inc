// Scans up to TILE neighbouring columns. `step` is the distance from one row to the next, and may be negative.
TR_ALWAYS_INLINE void TR_FN(scan)(const columns_t *columns, int64_t width, TR_W identity, TR_W combine(TR_W, TR_W)) {
  const int64_t step = columns->step;
  const bool is_exclusive = columns->is_exclusive;
  TR_W so_far[TILE];
  for (int64_t j = 0; j < width; j++) so_far[j] = identity;
  for (int64_t i = 0; i < columns->length; i++) {
    const TR_T *in = (const TR_T *)columns->in + i * step;
    TR_T *out = (TR_T *)columns->out + i * step;
    for (int64_t j = 0; j < width; j++) {
      TR_W before = so_far[j];
      so_far[j] = TR_LOAD(TR_STORE(combine(before, TR_LOAD(in[j]))));
      out[j] = TR_STORE(is_exclusive ? before : so_far[j]);
    }
  }
}

static inline TR_W TR_FN(add)(TR_W a, TR_W b) { return a + b; }
static inline TR_W TR_FN(multiply)(TR_W a, TR_W b) { return a * b; }

static void TR_FN(scan_sums)(const columns_t *columns) {
  if (columns->width == 1) {
    TR_FN(scan)(columns, 1, 0, TR_FN(add));
  } else {
    TR_FN(scan)(columns, columns->width, 0, TR_FN(add));
  }
}

static void TR_FN(scan_products)(const columns_t *columns) { TR_FN(scan)(columns, columns->width, 1, TR_FN(multiply)); }

#if TR_IS(TR_EACH_FLOATS)
static inline TR_W TR_FN(add_logs)(TR_W a, TR_W b) {
  return (TR_W)(a == b ? a + M_LN2 : TR_MAX(a, b) + log1p(exp(-fabs((double)a - b))));
}

static void TR_FN(scan_logs)(const columns_t *columns) {
  TR_FN(scan)(columns, columns->width, TR_LOWEST, TR_FN(add_logs));
}
#endif

// Finds, for each of up to TILE columns, the first row with the largest or the smallest value. NaN never wins.
TR_ALWAYS_INLINE void TR_FN(search_for)(bool largest, int64_t *out, const TR_T *in, tr_axis_view_t view,
                                        int64_t width) {
  TR_W best[TILE];
  for (int64_t j = 0; j < width; j++) {
    best[j] = largest ? TR_LOWEST : TR_HIGHEST;
    out[j] = 0;
  }
  for (int64_t i = 0; i < view.length; i++) {
    for (int64_t j = 0; j < width; j++) {
      TR_W value = TR_LOAD(in[i * view.inner + j]);
      if (largest ? value > best[j] : value < best[j]) {
        best[j] = value;
        out[j] = i;
      }
    }
  }
}

// The same for one dense run. Few blocks hold a new best value, and the test for that vectorizes.
TR_ALWAYS_INLINE int64_t TR_FN(search_run)(bool largest, const TR_T *in, int64_t length) {
  TR_W best = largest ? TR_LOWEST : TR_HIGHEST;
  int64_t found = 0;
  for (int64_t first = 0; first < length; first += BLOCK) {
    int beats = length - first < BLOCK;
    if (!beats) {
      for (int j = 0; j < BLOCK; j++)
        beats |= -(largest ? TR_LOAD(in[first + j]) > best : TR_LOAD(in[first + j]) < best);
    }
    for (int64_t i = first; beats && i < TR_MIN(first + BLOCK, length); i++) {
      TR_W value = TR_LOAD(in[i]);
      if (largest ? value > best : value < best) {
        best = value;
        found = i;
      }
    }
  }
  return found;
}

static void TR_FN(search)(bool largest, int64_t *restrict out, const void *in, tr_axis_view_t view, int64_t width) {
  if (view.inner > 1) {
    TR_FN(search_for)(largest, out, in, view, width);
  } else {
    *out = largest ? TR_FN(search_run)(true, in, view.length) : TR_FN(search_run)(false, in, view.length);
  }
}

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

static void TR_FN(search)(bool largest, int64_t *restrict out, const void *in, tr_axis_view_t view, int64_t width) {
  if (width > 1) {
    TR_FN(search_for)(largest, out, in, view, width);
  } else if (largest) {
    TR_FN(search_for)(true, out, in, view, 1);
  } else {
    TR_FN(search_for)(false, out, in, view, 1);
  }
}

// A matrix product that copies a narrow panel of `b` to the stack, and keeps a tile of sums in registers.

typedef TR_T TR_FN(lanes) __attribute__((vector_size(TR_VECTOR_BYTES)));

typedef union {
  TR_FN(lanes) halves[2];
  TR_T elements[2 * sizeof(TR_FN(lanes)) / sizeof(TR_T)];
} TR_FN(line);

// Multiplies `rows` rows of `a` by a panel. A tile's other rows repeat the last one.
static void TR_FN(multiply_tile)(const TR_T *a, steps_t steps, int64_t rows, const TR_FN(line) * panel, int64_t depth,
                                 TR_FN(line) * out_tile) {
  int64_t starts[TILE_ROWS];
  TR_FN(lanes) left[TILE_ROWS] = {0};
  TR_FN(lanes) right[TILE_ROWS] = {0};
  for (int i = 0; i < TILE_ROWS; i++) starts[i] = TR_MIN(i, rows - 1) * steps.down;
  for (int64_t k = 0; k < depth; k++, a += steps.across) {
#pragma GCC unroll 6
    for (int i = 0; i < TILE_ROWS; i++) {
      left[i] += a[starts[i]] * panel[k].halves[0];
      right[i] += a[starts[i]] * panel[k].halves[1];
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < TILE_ROWS; i++) out_tile[i] = (TR_FN(line)){{left[i], right[i]}};
}

static void TR_FN(copy_panel)(const TR_T *b, steps_t steps, int64_t depth, int64_t columns, TR_FN(line) * out_panel) {
  bool is_whole_lines = steps.across == 1 && columns == TR_COUNT_OF(out_panel->elements);
  for (int64_t k = 0; k < depth; k++, b += steps.down) {
    if (is_whole_lines) {
      memcpy(&out_panel[k], b, sizeof out_panel[k]);
      continue;
    }
    out_panel[k] = (TR_FN(line)){0};
    for (int64_t j = 0; j < columns; j++) out_panel[k].elements[j] = b[j * steps.across];
  }
}

static void TR_FN(store_line)(const TR_FN(line) * line, int64_t columns, bool adds, TR_T *restrict c) {
  if (columns == TR_COUNT_OF(line->elements)) {
    TR_FN(line) sum = {0};
    if (adds) memcpy(&sum, c, sizeof sum);
    for (int half = 0; half < 2; half++) sum.halves[half] += line->halves[half];
    memcpy(c, &sum, sizeof sum);
    return;
  }
  for (int64_t j = 0; j < columns; j++) c[j] = line->elements[j] + (adds ? c[j] : 0);
}

static void TR_FN(multiply_tiled)(const tr_gemm_t *gemm) {
  TR_FN(line) panel[PANEL_DEPTH];
  TR_FN(line) tile[TILE_ROWS];
  const int64_t width = TR_COUNT_OF(panel->elements);
  steps_t a = steps_of(gemm->a);
  steps_t b = steps_of(gemm->b);
  for (int64_t k = 0; k < gemm->depth; k += PANEL_DEPTH) {
    int64_t depth = TR_MIN(PANEL_DEPTH, gemm->depth - k);
    for (int64_t j = 0; j < gemm->columns; j += width) {
      int64_t columns = TR_MIN(width, gemm->columns - j);
      TR_FN(copy_panel)((const TR_T *)gemm->b.data + k * b.down + j * b.across, b, depth, columns, panel);
      for (int64_t i = 0; i < gemm->rows; i += TILE_ROWS) {
        int64_t rows = TR_MIN(TILE_ROWS, gemm->rows - i);
        TR_FN(multiply_tile)((const TR_T *)gemm->a.data + i * a.down + k * a.across, a, rows, panel, depth, tile);
        for (int64_t row = 0; row < rows; row++) {
          TR_T *c = (TR_T *)gemm->c + (i + row) * gemm->c_stride + j;
          TR_FN(store_line)(&tile[row], columns, k > 0 || gemm->accumulates, c);
        }
      }
    }
  }
}

static void TR_FN(multiply)(const tr_gemm_t *gemm) {
  if (tr_gemm_terms(gemm) > MAX_UNTILED_TERMS) {
    TR_FN(multiply_tiled)(gemm);
    return;
  }
  steps_t a_steps = steps_of(gemm->a);
  steps_t b_steps = steps_of(gemm->b);
  const TR_T *a = gemm->a.data;
  const TR_T *b = gemm->b.data;
  for (int64_t i = 0; i < gemm->rows; i++) {
    TR_T *c = (TR_T *)gemm->c + i * gemm->c_stride;
    for (int64_t j = 0; j < gemm->columns; j++) {
      TR_T sum = gemm->accumulates ? c[j] : 0;
      for (int64_t k = 0; k < gemm->depth; k++) {
        sum += a[i * a_steps.down + k * a_steps.across] * b[k * b_steps.down + j * b_steps.across];
      }
      c[j] = sum;
    }
  }
}

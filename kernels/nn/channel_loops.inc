// The loops of channel_loops.h.

static void TR_FN(transform)(const tr_channel_operands_t *operands, int64_t begin, int64_t end) {
  int64_t channels = operands->channels;
  const TR_T *center = operands->center;
  const TR_T *scale = operands->scale;
  const TR_T *offset = operands->offset;
  const TR_T *gain = operands->gain;
  const TR_T *gradient = operands->gradient;
  for (int64_t first = begin * channels; first < end * channels; first += channels) {
    const TR_T *x = (const TR_T *)operands->x + first;
    TR_T *output = (TR_T *)operands->output + first;
    TR_INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < channels; i++) {
      TR_T value = (x[i] - center[i]) * scale[i] + offset[i];
      output[i] = gradient ? value + gradient[first + i] * gain[i] : value;
    }
  }
}

// Sums a block that is small enough for its own dtype to stay accurate.
static void TR_FN(add_block)(const tr_channel_operands_t *operands, int64_t first, int64_t rows, int64_t width,
                             double *sums, double *products) {
  TR_T block_sums[BLOCK_COLUMNS];
  TR_T block_products[BLOCK_COLUMNS];
  for (int64_t i = 0; i < width; i++) block_sums[i] = block_products[i] = 0;
  const TR_T *center = (const TR_T *)operands->center + first % operands->channels;
  const TR_T *gradient = operands->gradient;
  for (int64_t row = 0; row < rows; row++, first += operands->channels) {
    const TR_T *x = (const TR_T *)operands->x + first;
    for (int64_t i = 0; i < width; i++) {
      TR_T deviation = x[i] - center[i];
      TR_T term = gradient ? gradient[first + i] : deviation;
      block_sums[i] += term;
      block_products[i] += term * deviation;
    }
  }
  for (int64_t i = 0; i < width; i++) {
    sums[i] += block_sums[i];
    products[i] += block_products[i];
  }
}

static void TR_FN(add_moments)(const tr_channel_operands_t *operands, int64_t begin, int64_t end, double *sums,
                               double *products) {
  int64_t channels = operands->channels;
  for (int64_t row = begin; row < end; row += BLOCK_ROWS) {
    int64_t rows = TR_MIN(BLOCK_ROWS, end - row);
    for (int64_t i = 0; i < channels; i += BLOCK_COLUMNS) {
      int64_t width = TR_MIN(BLOCK_COLUMNS, channels - i);
      TR_FN(add_block)(operands, row * channels + i, rows, width, sums + i, products + i);
    }
  }
}

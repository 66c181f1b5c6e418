// Applies an epilogue.

// NaN passes through.
static inline TR_T TR_FN(clamp)(TR_T value, TR_T low, TR_T high) {
  value = value < low ? low : value;
  return value > high ? high : value;
}

static void TR_FN(activate)(const tr_epilogue_t *epilogue, TR_T *row, int64_t count) {
  TR_T leak = epilogue->leak;
  switch (epilogue->activation) {
    case TR_LEAKY_RELU:
      for (int64_t i = 0; i < count; i++) row[i] = row[i] > 0 ? row[i] : row[i] * leak;
      break;
    case TR_ELU:
      for (int64_t i = 0; i < count; i++) row[i] = row[i] < 0 ? expm1(row[i]) : row[i];
      break;
    case TR_TANH:
      for (int64_t i = 0; i < count; i++) row[i] = tanh(row[i]);
      break;
    default:
      for (int64_t i = 0; i < count; i++) row[i] = 1 / (1 + exp(-row[i]));
  }
}

static void TR_FN(finish)(const tr_epilogue_t *epilogue, void *output, tr_block_t block) {
  tr_activation_t activation = epilogue->activation;
  TR_T low = activation == TR_RELU || activation == TR_RELU6 ? 0 : TR_LOWEST;
  TR_T high = activation == TR_RELU6 ? 6 : TR_HIGHEST;
  const TR_T *scale = epilogue->scale;
  const TR_T *bias = epilogue->bias;
  const TR_T *residual = epilogue->residual;
  int64_t begin = block.first_column;
  int64_t end = begin + block.columns;
  for (int64_t i = block.first_row; i < block.first_row + block.rows; i++) {
    int64_t start = i * epilogue->channels;
    TR_T *restrict row = (TR_T *)output + start;
    if (scale) {
      for (int64_t j = begin; j < end; j++) row[j] *= scale[j];
    }
    if (bias && residual) {
      for (int64_t j = begin; j < end; j++) row[j] = TR_FN(clamp)(row[j] + bias[j] + residual[start + j], low, high);
    } else if (bias || residual) {
      const TR_T *addend = bias ? bias : residual + start;
      for (int64_t j = begin; j < end; j++) row[j] = TR_FN(clamp)(row[j] + addend[j], low, high);
    }
    if (activation > TR_RELU6) TR_FN(activate)(epilogue, row + begin, block.columns);
  }
}

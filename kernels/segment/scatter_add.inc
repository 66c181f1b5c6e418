TR_ALWAYS_INLINE void TR_FN(add_row)(TR_T *bin, const TR_T *row, int64_t width) {
  typedef TR_T lanes_t __attribute__((vector_size(16), aligned(sizeof(TR_T)), may_alias));
  const int64_t lanes = sizeof(lanes_t) / sizeof(TR_T);
  int64_t j = 0;
  for (; j + lanes <= width; j += lanes) *(lanes_t *)(bin + j) += *(const lanes_t *)(row + j);
  for (; j < width; j++) bin[j] += row[j];
}

static void TR_FN(scatter_add)(void *bins, int64_t size, int64_t width, const tr_tensor_t *ids, const void *values,
                               int64_t begin, int64_t end) {
  const tr_tensor_t borrowed = *ids;  // No store can change a local, so its fields are read once.
  for (int64_t i = begin; i < end; i++) {
    int64_t id = tr_tensor_int(&borrowed, i);
    if (id < 0 || id >= size) continue;
    if (width == 1) {
      ((TR_T *)bins)[id] += values ? ((const TR_T *)values)[i] : 1;
    } else {
      TR_FN(add_row)((TR_T *)bins + id * width, (const TR_T *)values + i * width, width);
    }
  }
}

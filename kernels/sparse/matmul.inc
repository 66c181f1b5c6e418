static void TR_FN(accumulate)(const tr_sparse_product_t *job, int64_t begin, int64_t end) {
  tr_sparse_product_t product = *job;
  const TR_T *values = product.values;
  const TR_T *dense = product.dense;
  if (product.width == 1 && !product.order) {
    TR_T *to = product.product;
    for (int64_t i = begin; i < end; i++) to[product.rows[2 * i]] += values[i] * dense[product.columns[2 * i]];
    return;
  }
  for (int64_t i = begin; i < end; i++) {
    int64_t entry = product.order ? product.order[i] : i;
    TR_T scale = values[entry];
    const TR_T *from = dense + product.columns[2 * entry] * product.width;
    TR_T *to = (TR_T *)product.product + product.rows[2 * entry] * product.width;
    if (i + LOOKAHEAD < end) prefetch_rows(&product, i + LOOKAHEAD, (size_t)product.width * sizeof(TR_T));
    TR_INDEPENDENT_ITERATIONS
    for (int64_t j = 0; j < product.width; j++) to[j] += scale * from[j];
  }
}

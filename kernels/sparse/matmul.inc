static void TR_FN(accumulate)(const tr_sparse_product_t *job, int64_t begin, int64_t end) {
  tr_sparse_product_t product = *job;
  for (int64_t i = begin; i < end; i++) {
    int64_t entry = product.order ? product.order[i] : i;
    TR_T scale = ((const TR_T *)product.values)[entry];
    const TR_T *from = (const TR_T *)product.dense + product.columns[2 * entry] * product.width;
    TR_T *to = (TR_T *)product.product + product.rows[2 * entry] * product.width;
    TR_INDEPENDENT_ITERATIONS
    for (int64_t j = 0; j < product.width; j++) to[j] += scale * from[j];
  }
}

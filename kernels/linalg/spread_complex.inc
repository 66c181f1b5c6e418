// Makes from `b` the real matrices that, multiplied by the interleaved parts of `a`, give the interleaved parts of the
// product: each element x + iy becomes the block [x y; -y x].
static void TR_FN(spread_complex)(const tr_product_t *product, const tr_tensor_t *b, tr_tensor_t *spread) {
  int64_t depth = tr_tensor_dims(spread)[spread->rank - 2] / 2;
  int64_t columns = tr_tensor_dims(spread)[spread->rank - 1] / 2;
  TR_REAL a_sign = product->conjugates && product->transposes_a ? -1 : 1;
  TR_REAL b_sign = product->conjugates && product->transposes_b ? -1 : 1;
  const TR_REAL *from = tr_tensor_data(b);
  TR_REAL *to = tr_tensor_data(spread);
  for (int64_t first = 0; first < b->count; first += depth * columns) {
    for (int64_t k = 0; k < depth; k++, to += 4 * columns) {
      for (int64_t j = 0; j < columns; j++) {
        const TR_REAL *parts = from + 2 * (first + (product->transposes_b ? j * depth + k : k * columns + j));
        to[2 * j] = parts[0];
        to[2 * j + 1] = b_sign * parts[1];
        to[2 * (columns + j)] = -a_sign * b_sign * parts[1];
        to[2 * (columns + j) + 1] = a_sign * parts[0];
      }
    }
  }
}

#include "base/macros.h"
#include "kernels/sparse/matmul.h"

enum { LOOKAHEAD = 6, CACHE_LINE_BYTES = 64, MOST_PREFETCHED_BYTES = 256 };

// The rows that an entry touches are scattered, so the processor cannot predict them.
TR_ALWAYS_INLINE void prefetch_rows(const tr_sparse_product_t *product, int64_t place, size_t row_bytes) {
  int64_t entry = product->order ? product->order[place] : place;
  for (size_t offset = 0; offset < TR_MIN(row_bytes, MOST_PREFETCHED_BYTES); offset += CACHE_LINE_BYTES) {
    __builtin_prefetch((const char *)product->dense + (size_t)product->columns[2 * entry] * row_bytes + offset);
    __builtin_prefetch((const char *)product->product + (size_t)product->rows[2 * entry] * row_bytes + offset);
  }
}

#define TR_TEMPLATE "kernels/sparse/matmul.inc"
#define TR_EACH (TR_EACH_NATIVE_FLOATS | TR_EACH_COMPLEXES | TR_EACH_INT32)
#include "kernels/common/each_dtype.h"

const tr_sparse_loops_t TR_PER_ISA(tr_sparse_loops) = {
    {TR_ROW_NATIVE_FLOATS(accumulate), TR_ROW_COMPLEXES(accumulate), [TR_INT32] = accumulate_i32},
};

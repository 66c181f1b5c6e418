#include "kernels/sparse/combine.h"

#define TR_TEMPLATE "kernels/sparse/combine.inc"
#define TR_EACH TR_EACH_NUMBERS
#include "kernels/common/each_dtype.h"

typedef bool combine_fn(tr_combine_t operation, void *to, const int64_t *positions, const void *from, int64_t count);

tr_status_t tr_combine(tr_combine_t operation, tr_tensor_t *to, const int64_t *positions, const tr_tensor_t *from) {
  static combine_fn *const by_dtype[TR_DTYPE_COUNT] = {TR_ROW_NUMBERS(combine)};
  TR_REQUIRE(by_dtype[to->dtype](operation, tr_tensor_data(to), positions, tr_tensor_data(from), from->count),
             "Integer division by zero");
  return TR_OK;
}

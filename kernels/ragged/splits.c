#include "kernels/ragged/splits.h"

#include "kernels/common/convert.h"

tr_status_t tr_check_splits(const tr_tensor_t *splits, int64_t item_count) {
  TR_TRY(tr_check_rank(splits, "row splits", 1));
  TR_REQUIRE(splits->count > 0 && tr_tensor_int(splits, 0) == 0, "row splits must start with 0");
  for (int64_t i = 1; i < splits->count; i++) {
    TR_REQUIRE(tr_tensor_int(splits, i) >= tr_tensor_int(splits, i - 1), "row splits decrease at position %" PRId64, i);
  }
  int64_t last = tr_tensor_int(splits, splits->count - 1);
  TR_REQUIRE(last == item_count, "row splits end with %" PRId64 ", but they split %" PRId64 " items", last, item_count);
  return TR_OK;
}

tr_status_t tr_ragged_check(tr_ragged_t ragged) {
  TR_TRY(tr_check_min_rank(ragged.values, "a ragged tensor's values", 1));
  for (int level = ragged.levels - 1; level >= 0; level--) {
    TR_TRY(tr_check_splits(&ragged.splits[level], tr_ragged_rows(ragged, level + 1)));
  }
  return TR_OK;
}

tr_status_t tr_narrow_splits(const tr_call_t *call, const tr_tensor_t *splits, tr_dtype_t dtype,
                             tr_tensor_t *out_splits) {
  int64_t total = tr_int64s(splits)[splits->count - 1];
  TR_REQUIRE(dtype == TR_INT64 || total <= INT32_MAX, "%" PRId64 " items are too many for int32 row splits", total);
  return tr_call_convert(call, splits, dtype, out_splits);
}

tr_status_t tr_output_uniform_splits(tr_call_t *call, tr_shape_t shape, tr_dtype_t dtype) {
  for (int axis = 1; axis < shape.rank; axis++) {
    TR_AUTO_TENSOR splits = {0};
    TR_TRY(tr_call_int64s(call, TR_MIN(tr_shape_product(shape, 0, axis), INT64_MAX - 1) + 1, &splits));
    for (int64_t i = 0; i < splits.count; i++) tr_int64s(&splits)[i] = i * shape.dims[axis];
    TR_TRY(tr_narrow_splits(call, &splits, dtype, &call->outputs[axis - 1]));
  }
  return TR_OK;
}

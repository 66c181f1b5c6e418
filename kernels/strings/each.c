#include "kernels/strings/each.h"

tr_status_t tr_rewrite_each(tr_call_t *call, tr_rewrite_fn *rewrite, const void *context) {
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_call_output(call, 0, TR_STRING, tr_tensor_shape(input)));
  TR_AUTO_BUF result = {0};
  for (int64_t i = 0; i < input->count; i++) {
    tr_str_t text = tr_tensor_string(input, i);
    result.size = 0;
    TR_TRY(rewrite(context, text, &result));
    if (!result.failed && tr_str_equal(tr_buf_str(&result), text)) {
      tr_tensor_set_object(&call->outputs[0], i, tr_retain(tr_tensor_object(input, i)));
    } else {
      TR_TRY(tr_string_store_buf(tr_call_memory(call), &call->outputs[0], i, &result));
    }
  }
  return TR_OK;
}

tr_status_t tr_rewriter_compute(tr_call_t *call) {
  return tr_rewrite_each(call, ((const tr_rewriter_t *)call->def->data)->rewrite, call->state);
}

tr_status_t tr_check_row_splits(const tr_tensor_t *splits, int64_t value_count) {
  TR_TRY(tr_check_rank(splits, "splits", 1));
  TR_REQUIRE(splits->count && tr_tensor_int(splits, 0) == 0 && tr_tensor_int(splits, splits->count - 1) == value_count,
             "splits must start with 0 and end with the number of values, %" PRId64, value_count);
  for (int64_t i = 1; i < splits->count; i++) {
    TR_REQUIRE(tr_tensor_int(splits, i - 1) <= tr_tensor_int(splits, i), "splits[%" PRId64 "] is below the one before",
               i);
  }
  return TR_OK;
}

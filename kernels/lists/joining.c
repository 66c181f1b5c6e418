#include "kernels/lists/joining.h"

static tr_status_t check_known(const tr_dims_t *shape) {
  TR_REQUIRE(tr_shape_is_known(tr_dims_shape(shape)),
             "no element is set, and the element shape %s is not fully defined", TR_SHAPE_TEXT(tr_dims_shape(shape)));
  return TR_OK;
}

typedef struct {
  tr_tensor_t *batch;
  const tr_tensor_t *items;
  const tr_tensor_t *indices;
} stacking_t;

static const tr_tensor_t *item_of_row(const stacking_t *stacking, int64_t row) {
  return &stacking->items[stacking->indices ? tr_tensor_int(stacking->indices, row) : row];
}

static void stack_rows(void *context, int64_t begin, int64_t end) {
  const stacking_t *stacking = context;
  int64_t size = tr_row_size(stacking->batch);
  for (int64_t row = begin; row < end; row++)
    tr_batch_write(stacking->batch, row * size, size, item_of_row(stacking, row));
}

tr_status_t tr_stack_elements(tr_call_t *call, tr_dtype_t dtype, tr_dims_t *shape, const tr_tensor_t *items,
                              int64_t count, const tr_tensor_t *indices) {
  stacking_t stacking = {&call->outputs[0], items, indices};
  int64_t rows = indices ? indices->count : count;
  for (int64_t row = 0; row < rows; row++) {
    const tr_tensor_t *item = item_of_row(&stacking, row);
    if (tr_tensor_is_set(item)) TR_TRY(tr_dims_merge(shape, tr_tensor_shape(item)));
  }
  TR_TRY(check_known(shape));
  TR_TRY(tr_batch_create(tr_call_memory(call), dtype, rows, tr_dims_shape(shape), stacking.batch));
  double row_nanos = 0.1 * (double)tr_row_size(stacking.batch) * (double)tr_dtype_size(dtype);
  tr_call_shard(call, rows, row_nanos, stack_rows, &stacking);
  return TR_OK;
}

tr_status_t tr_concatenate_elements(tr_call_t *call, tr_dtype_t dtype, tr_dims_t *row_shape, const tr_tensor_t *items) {
  const int64_t *lengths = tr_tensor_data(&call->outputs[1]);
  int64_t count = call->outputs[1].count, rows = 0;
  for (int64_t i = 0; i < count; i++) {
    TR_REQUIRE(lengths[i] >= 0 && !__builtin_add_overflow(rows, lengths[i], &rows),
               "element %" PRId64 " cannot have %" PRId64 " rows", i, lengths[i]);
    if (!tr_tensor_is_set(&items[i])) continue;
    TR_REQUIRE(items[i].rank > 0, "element %" PRId64 " is a scalar, and those cannot be concatenated", i);
    TR_TRY(tr_dims_merge(row_shape, tr_row_shape(&items[i])));
  }
  TR_TRY(check_known(row_shape));
  tr_tensor_t *joined = &call->outputs[0];
  TR_TRY(tr_batch_create(tr_call_memory(call), dtype, rows, tr_dims_shape(row_shape), joined));
  for (int64_t i = 0, first = 0, size = tr_row_size(joined); i < count; first += lengths[i++] * size) {
    tr_batch_write(joined, first, lengths[i] * size, &items[i]);
  }
  return TR_OK;
}

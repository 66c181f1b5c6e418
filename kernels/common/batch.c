#include "kernels/common/batch.h"

tr_status_t tr_batch_rows(const tr_tensor_t *batch, int64_t first, int64_t count, tr_tensor_t *out_rows) {
  tr_dims_t shape;
  tr_dims_set(&shape, tr_tensor_shape(batch));
  shape.dims[0] = count;
  return tr_tensor_view(batch, first * tr_row_size(batch), tr_dims_shape(&shape), out_rows);
}

tr_status_t tr_batch_create(tr_memory_t *memory, tr_dtype_t dtype, int64_t rows, tr_shape_t row_shape,
                            tr_tensor_t *out_batch) {
  tr_dims_t shape;
  tr_dims_set(&shape, TR_SHAPE(rows));
  TR_TRY(tr_dims_append(&shape, row_shape));
  return tr_tensor_create(memory, dtype, tr_dims_shape(&shape), out_batch);
}

void tr_batch_write(tr_tensor_t *batch, int64_t first, int64_t count, const tr_tensor_t *source) {
  size_t element_size = tr_dtype_size(batch->dtype);
  char *to = (char *)tr_tensor_data(batch) + (size_t)first * element_size;
  if (tr_tensor_is_set(source)) {
    tr_elements_copy(batch->dtype, to, tr_tensor_data(source), count);
  } else {
    memset(to, 0, (size_t)count * element_size);
  }
}

tr_status_t tr_batch_check_lengths(const tr_tensor_t *batch, const tr_tensor_t *lengths) {
  TR_TRY(tr_check_min_rank(batch, "the tensor to split", 1));
  TR_TRY(tr_check_rank(lengths, "lengths", 1));
  int64_t left = tr_row_count(batch);
  for (int64_t i = 0; i < lengths->count; i++) {
    int64_t length = tr_tensor_int(lengths, i);
    TR_REQUIRE(length >= 0 && length <= left, "lengths[%" PRId64 "] is %" PRId64 ", with %" PRId64 " rows left", i,
               length, left);
    left -= length;
  }
  TR_REQUIRE(left == 0, "the lengths leave %" PRId64 " of %" PRId64 " rows unused", left, tr_row_count(batch));
  return TR_OK;
}

bool tr_shape_is_known(tr_shape_t shape) {
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] < 0) return false;
  }
  return shape.rank >= 0;
}

tr_status_t tr_dims_merge(tr_dims_t *dims, tr_shape_t other) {
  TR_REQUIRE(tr_shape_compatible(tr_dims_shape(dims), other), "shapes %s and %s are incompatible",
             TR_SHAPE_TEXT(tr_dims_shape(dims)), TR_SHAPE_TEXT(other));
  if (dims->rank < 0) tr_dims_set(dims, other);
  for (int i = 0; i < other.rank; i++) dims->dims[i] = TR_MAX(dims->dims[i], other.dims[i]);
  return TR_OK;
}

tr_status_t tr_shape_to_vector(tr_shape_t shape, tr_tensor_t *out_vector) {
  TR_TRY(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(shape.rank), out_vector));
  for (int i = 0; i < shape.rank; i++) ((int64_t *)tr_tensor_data(out_vector))[i] = shape.dims[i];
  return TR_OK;
}

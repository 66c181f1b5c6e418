// Between elements and batches of them, which have one more dimension in front.
#pragma once

#include "kernels/common/arguments.h"

static inline tr_shape_t tr_row_shape(const tr_tensor_t *batch) {
  return tr_shape_part(tr_tensor_shape(batch), 1, batch->rank);
}

static inline int64_t tr_row_count(const tr_tensor_t *batch) { return tr_tensor_dims(batch)[0]; }

// The number of elements in one row.
static inline int64_t tr_row_size(const tr_tensor_t *batch) {
  return tr_shape_product(tr_tensor_shape(batch), 1, batch->rank);
}

// Shares one row of a tensor whose rank is at least 1.
static inline tr_status_t tr_batch_row(const tr_tensor_t *batch, int64_t row, tr_tensor_t *out_element) {
  return tr_tensor_view(batch, row * tr_row_size(batch), tr_row_shape(batch), out_element);
}

// As tr_batch_row, for `count` rows, which keep their first dimension.
tr_status_t tr_batch_rows(const tr_tensor_t *batch, int64_t first, int64_t count, tr_tensor_t *out_rows);

// Its plain elements are undefined.
tr_status_t tr_batch_create(tr_memory_t *memory, tr_dtype_t dtype, int64_t rows, tr_shape_t row_shape,
                            tr_tensor_t *out_batch);

// Writes `count` elements of a new tensor from number `first` on: those of `source`, or zeros if that is not set.
void tr_batch_write(tr_tensor_t *batch, int64_t first, int64_t count, const tr_tensor_t *source);

// Checks that `lengths` is a vector of sizes that add up to the first dimension of `batch`.
tr_status_t tr_batch_check_lengths(const tr_tensor_t *batch, const tr_tensor_t *lengths);

bool tr_shape_is_known(tr_shape_t shape);

// Adds what `other` knows to a partial shape. INVALID_ARGUMENT if they disagree.
tr_status_t tr_dims_merge(tr_dims_t *dims, tr_shape_t other);

// An int64 vector of the dimensions of a shape whose rank is known.
tr_status_t tr_shape_to_vector(tr_shape_t shape, tr_tensor_t *out_vector);

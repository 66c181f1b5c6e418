// Sorts rows of integers, in time linear in their number.
#pragma once

#include "kernels/common/take.h"

// Row `i` is the `width` integers from `first + i * stride` on.
typedef struct {
  const int64_t *first;
  int64_t count;
  int64_t stride;
  int width;
} tr_keys_t;

// The rows of an int64 matrix of at most TR_MAX_RANK columns.
static inline tr_keys_t tr_keys_of_matrix(const tr_tensor_t *matrix) {
  const int64_t *dims = tr_tensor_dims(matrix);
  return (tr_keys_t){tr_int64s(matrix), dims[0], dims[1], (int)dims[1]};
}

bool tr_keys_are_sorted(tr_keys_t keys);

// Makes a vector of the rows' numbers, in row-major order of the rows. Equal rows keep their order.
tr_status_t tr_keys_sort(const tr_call_t *call, tr_keys_t keys, tr_tensor_t *out_order);

// Where the run of equal rows that starts at `order[begin]` ends.
int64_t tr_keys_run_end(tr_keys_t keys, const int64_t *order, int64_t begin);

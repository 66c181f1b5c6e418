// A ragged tensor is a list of row splits, outermost first, and a dense tensor of values. Row `i` of a level holds
// the items of the next level from `splits[i]` up to `splits[i + 1]`.
#pragma once

#include "kernels/common/arguments.h"
#include "kernels/common/take.h"

// Borrows its tensors.
typedef struct {
  int levels;
  const tr_tensor_t *splits;
  const tr_tensor_t *values;
} tr_ragged_t;

// Checks that `splits` is a vector that rises from zero to `item_count`.
tr_status_t tr_check_splits(const tr_tensor_t *splits, int64_t item_count);

tr_status_t tr_ragged_check(tr_ragged_t ragged);

// The number of items on a level, where the values are the last. The tensor of that level has been checked.
static inline int64_t tr_ragged_rows(tr_ragged_t ragged, int level) {
  return level < ragged.levels ? ragged.splits[level].count - 1 : tr_tensor_dims(ragged.values)[0];
}

static inline int64_t tr_row_length(const tr_tensor_t *splits, int64_t row) {
  return tr_tensor_int(splits, row + 1) - tr_tensor_int(splits, row);
}

// Gives int64 splits the dtype that an op asks for, if their total fits it.
tr_status_t tr_narrow_splits(const tr_call_t *call, const tr_tensor_t *splits, tr_dtype_t dtype,
                             tr_tensor_t *out_splits);

// Makes the first outputs the splits that describe `shape`, one for each dimension after its first.
tr_status_t tr_output_uniform_splits(tr_call_t *call, tr_shape_t shape, tr_dtype_t dtype);

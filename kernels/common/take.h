// For kernels that work out where each row of their result comes from, and then move the rows in one go.
#pragma once

#include "kernels/common/outputs.h"

// The elements of an int64 tensor.
static inline int64_t *tr_int64s(const tr_tensor_t *tensor) { return tr_tensor_data(tensor); }

// Makes an int64 vector whose elements are undefined.
static inline tr_status_t tr_call_int64s(const tr_call_t *call, int64_t count, tr_tensor_t *out_vector) {
  return tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(count), out_vector);
}

// Overwrites the elements of `to` from number `first` on with all those of `from`. They must fit.
static inline void tr_place_elements(tr_tensor_t *to, int64_t first, const tr_tensor_t *from) {
  if (from->count) tr_elements_copy(to->dtype, tr_tensor_element(to, first), tr_tensor_data(from), from->count);
}

// Makes a tensor of `count` rows, of which row `i` is row `positions[i]` of `source`. `source` has any dtype, and
// those rows. A negative position gives the elements of `filler`, which is as large as a row, or zeros if that is NULL.
tr_status_t tr_take_rows(const tr_call_t *call, const tr_tensor_t *source, const int64_t *positions, int64_t count,
                         const tr_tensor_t *filler, tr_tensor_t *out_tensor);

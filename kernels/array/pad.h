#pragma once

#include "kernels/common/arguments.h"

// What goes before and after each dimension.
typedef struct {
  int64_t before[TR_MAX_RANK];
  int64_t after[TR_MAX_RANK];
} tr_paddings_t;

// Reads a matrix of shape [count, 2] for the dimensions from `first_axis` on, and leaves the others as they are.
tr_status_t tr_read_paddings(const tr_tensor_t *matrix, const char *what, int first_axis, int count,
                             tr_paddings_t *paddings);

// Surrounds `input` with the scalar `value`, or with zeros if that is NULL.
tr_status_t tr_pad(const tr_call_t *call, const tr_tensor_t *input, const tr_paddings_t *paddings,
                   const tr_tensor_t *value, tr_tensor_t *out_tensor);

// Takes the paddings off again.
tr_status_t tr_crop(const tr_call_t *call, const tr_tensor_t *input, const tr_paddings_t *paddings,
                    tr_tensor_t *out_tensor);

// For `work`: the number of elements after padding by a matrix that has not been checked.
double tr_padded_count(tr_shape_t shape, const tr_tensor_t *matrix, int first_axis);

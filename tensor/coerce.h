// Gives a user's values the dtype that a graph wants. Unlike the Cast op, it refuses to change a value, except to
// round a number to a floating-point dtype.
#pragma once

#include "tensor/tensor.h"

// Holds any element of any numeric or bool dtype exactly.
typedef struct {
  long double real;
  long double imaginary;
} tr_number_t;

enum { TR_NUMBER_DTYPES = TR_ALL_DTYPES & ~TR_OBJECTS };

tr_number_t tr_tensor_number(const tr_tensor_t *tensor, int64_t index);

// INVALID_ARGUMENT if the tensor's dtype cannot hold `number`.
tr_status_t tr_tensor_set_number(tr_tensor_t *tensor, int64_t index, tr_number_t number);

// Replaces the tensor with one of `dtype`. It stays as it was on failure.
tr_status_t tr_tensor_coerce(tr_tensor_t *tensor, tr_dtype_t dtype);

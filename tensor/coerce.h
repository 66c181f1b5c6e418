// Converts a user's values to the dtype that a graph expects. Unlike the Cast op, it refuses to change a value, except
// that it rounds numbers to fit a floating-point dtype.
#pragma once

#include "tensor/tensor.h"

// Can hold any element of any numeric or bool dtype exactly.
typedef struct {
  long double real;
  long double imaginary;
} tr_number_t;

enum { TR_NUMBER_DTYPES = TR_ALL_DTYPES & ~TR_OBJECTS };

tr_number_t tr_tensor_number(const tr_tensor_t *tensor, int64_t index);

// Sets one element. Returns INVALID_ARGUMENT if the tensor's dtype cannot hold `number`.
tr_status_t tr_tensor_set_number(tr_tensor_t *tensor, int64_t index, tr_number_t number);

// Replaces the tensor with one of `dtype` that has the same values. On failure the tensor is unchanged.
tr_status_t tr_tensor_coerce(tr_tensor_t *tensor, tr_dtype_t dtype);

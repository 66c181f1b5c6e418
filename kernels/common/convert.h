// Conversions between bool and the number dtypes, as Cast does them. A complex number gives its real part, and a
// quantized dtype counts as the integer that holds it.
#pragma once

#include "executor/kernel.h"

// The runs must not overlap.
void tr_convert(tr_isa_t isa, tr_dtype_t to_dtype, void *to, tr_dtype_t from_dtype, const void *from, int64_t count);

// As tr_convert, over the step's threads.
void tr_call_convert_run(const tr_call_t *call, tr_dtype_t to_dtype, void *to, tr_dtype_t from_dtype, const void *from,
                         int64_t count);

// Makes a tensor of `dtype` with the shape and the values of `source`. Shares `source` if it has that dtype.
tr_status_t tr_call_convert(const tr_call_t *call, const tr_tensor_t *source, tr_dtype_t dtype,
                            tr_tensor_t *out_tensor);

// The dtype to compute in: float for half and bfloat16, the plain integer for a quantized one, else `dtype`.
static inline tr_dtype_t tr_working_dtype(tr_dtype_t dtype) {
  return dtype == TR_HALF || dtype == TR_BFLOAT16 ? TR_FLOAT : tr_dtype_unquantized(dtype);
}

// The dtype of a complex number's parts; any other dtype is its own.
static inline tr_dtype_t tr_real_dtype(tr_dtype_t dtype) {
  if (dtype == TR_COMPLEX64) return TR_FLOAT;
  return dtype == TR_COMPLEX128 ? TR_DOUBLE : dtype;
}

// Runs a kernel that knows only float where the first input is half or bfloat16: widens the inputs of that dtype,
// and narrows the float outputs to it. For any other dtype it just runs the kernel. At most 8 inputs.
tr_status_t tr_compute_widened(tr_call_t *call, tr_status_t (*compute)(tr_call_t *call));

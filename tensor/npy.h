// Converts tensors to and from NumPy's .npy format.
#pragma once

#include "base/buf.h"
#include "tensor/tensor.h"

// Reads versions 1 to 3 of the format, in C or Fortran order and in either byte order. Unicode strings become UTF-8. It
// refuses pickles, records, dates and floats that are wider than double.
tr_status_t tr_npy_decode(tr_str_t bytes, tr_tensor_t *out_tensor);

// Appends the bytes of a .npy file. NumPy has no bfloat16 and no quantized dtypes, so those are written as float and as
// integers. NumPy pads strings with zero bytes, so a string that ends in a zero byte is refused.
tr_status_t tr_npy_encode(const tr_tensor_t *tensor, tr_buf_t *out_bytes);

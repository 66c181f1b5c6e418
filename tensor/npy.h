// Tensors to and from NumPy's .npy format.
#pragma once

#include "base/buf.h"
#include "tensor/tensor.h"

// Reads versions 1 to 3, in either memory order and either byte order. Unicode strings become UTF-8. Pickles, records,
// dates and floats wider than double are refused.
tr_status_t tr_npy_decode(tr_str_t bytes, tr_tensor_t *out_tensor);

// Appends a file's bytes. NumPy has neither bfloat16, which is written as float, nor quantized dtypes, which are
// written as integers. It pads strings with zero bytes, so a string that ends in one is refused.
tr_status_t tr_npy_encode(const tr_tensor_t *tensor, tr_buf_t *out_bytes);

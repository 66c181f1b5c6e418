// Parses and prints tensors in the form that people type: 0.5, true, 1+2j, "text", [[1, 2], [3, 4]].
#pragma once

#include "base/buf.h"
#include "tensor/tensor.h"

// Numbers are decimal, and must fit `dtype` by the rules of tr_tensor_set_number. Strings are quoted as in protobuf's
// text format.
tr_status_t tr_literal_parse(tr_str_t text, tr_dtype_t dtype, tr_tensor_t *out_tensor);

// Appends the tensor as one line. Each number has the fewest digits that read back as the same value. A tensor without
// elements is written as [], whatever its shape.
void tr_literal_format(const tr_tensor_t *tensor, tr_buf_t *out_text);

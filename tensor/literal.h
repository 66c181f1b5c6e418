// Tensors as people type and read them: 0.5, true, 1+2j, "text", [[1, 2], [3, 4]].
#pragma once

#include "base/buf.h"
#include "tensor/tensor.h"

// Numbers are decimal, and must fit the dtype as for tr_tensor_set_number. Strings are quoted as in protobuf's text.
tr_status_t tr_literal_parse(tr_str_t text, tr_dtype_t dtype, tr_tensor_t *out_tensor);

// Appends one line, with the fewest digits that read back as the same values. An empty tensor is [] whatever its shape.
void tr_literal_format(const tr_tensor_t *tensor, tr_buf_t *out_text);

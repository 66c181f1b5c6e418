#pragma once

#include "tensor/tensor.h"

// Reads a float, a double, or an integer of 32 or 64 bits into an element of `tensor`. Blanks around it are allowed.
// `text` is followed by a zero. False if it is no such number.
bool tr_parse_number(tr_str_t text, tr_tensor_t *tensor, int64_t index);

// Tensors as text, in TensorFlow's two styles. A negative `limit` shows everything.
#pragma once

#include "base/buf.h"
#include "tensor/elements.h"

// Its type and its value, as AsString gives them. `variant` may be NULL.
void tr_describe_variant(const tr_variant_t *variant, tr_buf_t *out);

// The first `limit` elements on one line, as in an assertion's message: "[1 2][3...]...".
void tr_describe_start(const tr_tensor_t *tensor, int64_t limit, tr_buf_t *out);

// `limit` items from both ends of each dimension, laid out as NumPy does. Stops once `memory` has no room for the text.
tr_status_t tr_describe_edges(tr_memory_t *memory, const tr_tensor_t *tensor, int64_t limit, tr_buf_t *out);

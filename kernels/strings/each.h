// The drivers of kernels that treat each string on its own, and a list for those that make any number of strings.
#pragma once

#include "kernels/common/outputs.h"
#include "kernels/common/string_output.h"

// Appends the result for one string to `out`, which starts empty.
typedef tr_status_t tr_rewrite_fn(const void *context, tr_str_t text, tr_buf_t *out);

// Makes output 0 of the results for the strings of input 0.
tr_status_t tr_rewrite_each(tr_call_t *call, tr_rewrite_fn *rewrite, const void *context);

// A `compute` for kernels whose `data` is a tr_rewriter_t. The function's context is the kernel's state.
typedef struct {
  tr_rewrite_fn *rewrite;
} tr_rewriter_t;

tr_status_t tr_rewriter_compute(tr_call_t *call);

// Checks that `splits` is a vector that rises from 0 to `value_count`, as the rows of a ragged tensor do.
tr_status_t tr_check_row_splits(const tr_tensor_t *splits, int64_t value_count);

static inline bool tr_is_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

static inline tr_str_t tr_str_from(tr_str_t text, size_t start) {
  return (tr_str_t){text.data + start, text.size - start};
}

static inline tr_str_t tr_str_strip_front(tr_str_t text) {
  while (text.size && tr_is_space(*text.data)) text = tr_str_from(text, 1);
  return text;
}

static inline tr_str_t tr_str_strip(tr_str_t text) {
  while (text.size && tr_is_space(text.data[text.size - 1])) text.size--;
  return tr_str_strip_front(text);
}

static inline bool tr_is_utf8_trail(char byte) { return (byte & 0xc0) == 0x80; }

// Turns tensors into summaries, for the ops that return them and for those that write them to event files.
// Each function appends its values to the encoding of a Summary.
#pragma once

#include "base/buf.h"
#include "executor/kernel.h"

tr_status_t tr_summarize_scalar(tr_str_t tag, float value, tr_buf_t *summary);

// INVALID_ARGUMENT if a value is not finite.
tr_status_t tr_summarize_histogram(const tr_call_t *call, tr_str_t tag, const tr_tensor_t *values, tr_buf_t *summary);

// `metadata.data` may be NULL, for none.
tr_status_t tr_summarize_tensor(tr_str_t tag, tr_str_t node_name, const tr_tensor_t *tensor, tr_str_t metadata,
                                tr_buf_t *summary);

// Pixels that are not finite get `bad_color`.
tr_status_t tr_summarize_images(const tr_call_t *call, tr_str_t tag, const tr_tensor_t *images, int64_t max_count,
                                const tr_tensor_t *bad_color, tr_buf_t *summary);

tr_status_t tr_summarize_sounds(tr_str_t tag, const tr_tensor_t *sounds, int64_t max_count, const tr_tensor_t *rate,
                                tr_buf_t *summary);

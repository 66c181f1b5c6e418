// Makes the strings of a kernel's outputs. Long ones count against the memory budget for as long as they live.
#pragma once

#include "base/buf.h"
#include "executor/kernel.h"

// RESOURCE_EXHAUSTED unless `size` more bytes fit the budget now. For scratch space whose size a graph or file sets.
tr_status_t tr_memory_check_room(tr_memory_t *memory, size_t size);

// Sets an element of a string tensor to `size` bytes, which the caller fills in.
tr_status_t tr_string_make(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, size_t size, char **out_bytes);

tr_status_t tr_string_store(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, tr_str_t text);

// As tr_string_store, and fails if `buf` ran out of memory.
tr_status_t tr_string_store_buf(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, const tr_buf_t *buf);

// Makes an output that is a scalar string.
tr_status_t tr_call_output_string(tr_call_t *call, int index, const tr_buf_t *buf);

// Reads an input that must be a scalar string.
tr_status_t tr_call_string_input(const tr_call_t *call, int index, const char *name, tr_str_t *out_text);

// A copy of a string attr, followed by a zero, for a kernel's state. Free it with tr_kept_string_free.
tr_status_t tr_attr_keep_string(const tr_node_t *node, const char *name, tr_str_t *out_text);
void tr_kept_string_free(tr_str_t text);

// The `work` of a kernel whose time goes with the bytes of the strings in its inputs.
double tr_string_work(const tr_call_t *call);

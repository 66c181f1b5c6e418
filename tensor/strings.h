// Makes the elements of string tensors. Long strings count against the memory budget for as long as they live.
#pragma once

#include "base/buf.h"
#include "tensor/elements.h"

// RESOURCE_EXHAUSTED unless `size` more bytes fit the budget now. For scratch space whose size a graph or file sets.
tr_status_t tr_memory_check_room(tr_memory_t *memory, size_t size);

// Sets an element of a string tensor to `size` bytes, which the caller fills in.
tr_status_t tr_string_make(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, size_t size, char **out_bytes);

tr_status_t tr_string_store(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, tr_str_t text);

// As tr_string_store, and fails if `buf` ran out of memory.
tr_status_t tr_string_store_buf(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, const tr_buf_t *buf);

// Sets the elements of string tensors so that long strings count against the memory budget for as long as they live.
#pragma once

#include "base/buf.h"
#include "tensor/elements.h"

// Returns RESOURCE_EXHAUSTED unless `size` more bytes would fit the budget now. It reserves nothing. Call it before
// allocating scratch space whose size a graph or a file decides.
tr_status_t tr_memory_check_room(tr_memory_t *memory, size_t size);

// Sets an element of a string tensor to a new string of `size` bytes, which the caller fills in.
tr_status_t tr_string_make(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, size_t size, char **out_bytes);

// Sets an element of a string tensor to a copy of `text`.
tr_status_t tr_string_store(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, tr_str_t text);

// Sets an element of a string tensor to a copy of the bytes in `buf`. Fails if `buf` ran out of memory.
tr_status_t tr_string_store_buf(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, const tr_buf_t *buf);

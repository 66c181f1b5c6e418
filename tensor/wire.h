// Tensors inside larger protobuf messages, with their elements copied once on the way in and never on the way out.
// protobuf-c would copy them both ways, so it gets only the other fields.
#pragma once

#include "base/rope.h"
#include "tensor/tensor.h"

typedef tr_status_t tr_field_fn(void *context, tr_reader_t field);

// Calls `visit` for each length-delimited field numbered `number`, and appends all other fields to `out_rest`.
tr_status_t tr_wire_extract(tr_reader_t message, uint32_t number, tr_field_fn *visit, void *context,
                            tr_buf_t *out_rest);

// A visitor that stores the field in the reader that `context` points to.
tr_status_t tr_wire_keep_field(void *context, tr_reader_t field);

// Reads a TensorProto.
tr_status_t tr_wire_read_tensor(tr_memory_t *memory, tr_reader_t message, tr_tensor_t *out_tensor);

// Appends field `number`: a NamedTensorProto, or with no name a TensorProto.
tr_status_t tr_wire_write_tensor(tr_rope_t *rope, uint32_t number, const char *name, const tr_tensor_t *tensor);

void tr_wire_write_header(tr_buf_t *buf, uint32_t number, size_t size);

// Fills a new tensor from bytes in the layout of `tensor_content`.
tr_status_t tr_wire_read_content(tr_memory_t *memory, tr_reader_t content, tr_tensor_t *tensor);

// Tensors inside larger protobuf messages, with their elements copied once on the way in and never on the way out.
// protobuf-c would copy them both ways, so it gets only the other fields.
#pragma once

#include "proto/wire.h"
#include "tensor/tensor.h"

// Reads a TensorProto.
tr_status_t tr_wire_read_tensor(tr_memory_t *memory, tr_reader_t message, tr_tensor_t *out_tensor);

// Appends field `number`: a NamedTensorProto, or with no name a TensorProto.
tr_status_t tr_wire_write_tensor(tr_rope_t *rope, uint32_t number, const char *name, const tr_tensor_t *tensor);

// Fills a new tensor from bytes in the layout of `tensor_content`.
tr_status_t tr_wire_read_content(tr_memory_t *memory, tr_reader_t content, tr_tensor_t *tensor);

// Reads and writes tensors inside larger protobuf messages. Their elements are copied once when they are read, and not
// at all when they are written. protobuf-c would make a further copy each way, so it is given only the other fields.
#pragma once

#include "proto/wire.h"
#include "tensor/tensor.h"

// Makes a tensor from an encoded TensorProto.
tr_status_t tr_wire_read_tensor(tr_memory_t *memory, tr_reader_t message, tr_tensor_t *out_tensor);

// Appends the tensor as field `number`. The field is a NamedTensorProto, or a TensorProto if `name` is NULL.
tr_status_t tr_wire_write_tensor(tr_rope_t *rope, uint32_t number, const char *name, const tr_tensor_t *tensor);

// Fills a newly created tensor from bytes in the layout of TensorProto's `tensor_content`.
tr_status_t tr_wire_read_content(tr_memory_t *memory, tr_reader_t content, tr_tensor_t *tensor);

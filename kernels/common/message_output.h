// Protocol buffers as the values of string tensors.
#pragma once

#include "executor/kernel.h"
#include "tensor/proto.h"

// Makes an output that is a scalar string with the encoding of `message`, which is any protobuf-c message.
tr_status_t tr_call_output_message(tr_call_t *call, int index, const void *message);

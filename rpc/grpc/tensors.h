// Helpers for the gRPC messages that carry tensors. tensor/wire.h encodes the tensors themselves.
#pragma once

#include "base/arena.h"
#include "tensor/wire.h"

// Takes a NamedTensorProto apart without copying its tensor. The name lives in `arena`.
tr_status_t tr_wire_split_named_tensor(tr_reader_t message, tr_arena_t *arena, const char **out_name,
                                       tr_reader_t *out_tensor);

// Fails with RESOURCE_EXHAUSTED if the message is too large for protobuf.
tr_status_t tr_wire_check_size(const tr_rope_t *message);

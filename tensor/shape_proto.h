// Converts shapes to and from TensorShapeProto.
#pragma once

#include "proto/message.h"
#include "proto/tensor.pb-c.h"
#include "tensor/shape.h"

// Gives a shape, which may be partial, with its dimensions stored in `out_dims`. A NULL `proto` means a scalar.
tr_status_t tr_shape_from_proto(const Tensorflow__TensorShapeProto *proto, int64_t out_dims[TR_MAX_RANK],
                                tr_shape_t *out_shape);

// Returns a message in `arena`, which must be guarded.
Tensorflow__TensorShapeProto *tr_shape_to_proto(tr_shape_t shape, tr_arena_t *arena);

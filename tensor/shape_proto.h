// Converts shapes to and from TensorShapeProto.
#pragma once

#include "proto/message.h"
#include "proto/tensor.pb-c.h"
#include "tensor/shape.h"

// Gives a partial shape over `out_dims`. NULL is a scalar.
tr_status_t tr_shape_from_proto(const Tensorflow__TensorShapeProto *proto, int64_t out_dims[TR_MAX_RANK],
                                tr_shape_t *out_shape);

// `arena` is guarded.
Tensorflow__TensorShapeProto *tr_shape_to_proto(tr_shape_t shape, tr_arena_t *arena);

// Checks fed tensors against the shapes that placeholders declare.
#pragma once

#include "graph/node.h"
#include "tensor/tensor.h"

// Returns the shape that the node declares, or NULL if it declares none or is not a placeholder. It reads only the
// node's op name and attrs, and the version of `graph`.
const Tensorflow__TensorShapeProto *tr_placeholder_shape(const Tensorflow__GraphDef *graph, const tr_node_t *node);

// Returns INVALID_ARGUMENT unless `value` fits the partial shape `wanted`. A NULL `wanted` accepts every shape.
tr_status_t tr_placeholder_check(const Tensorflow__TensorShapeProto *wanted, const tr_tensor_t *value);

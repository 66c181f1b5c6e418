// The shapes that a graph allows its feeds.
#pragma once

#include "graph/node.h"
#include "tensor/tensor.h"

// NULL if the node is no placeholder, or declares no shape. Only the node's op name and attrs are read.
const Tensorflow__TensorShapeProto *tr_placeholder_shape(const Tensorflow__GraphDef *graph, const tr_node_t *node);

// `wanted` may be NULL.
tr_status_t tr_placeholder_check(const Tensorflow__TensorShapeProto *wanted, const tr_tensor_t *value);

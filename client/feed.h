// Makes a user's value fit the tensor of a graph that it is fed to.
#pragma once

#include "graph/op.h"
#include "tensor/tensor.h"

// `name` is "node" or "node:output". `value` is the path of a .npy file or a literal (tensor/literal.h); a single
// string needs no quotes. The result has the graph's dtype, and a shape that the graph allows.
tr_status_t tr_feed_load(const tr_ops_t *ops, const Tensorflow__GraphDef *graph, const char *name, const char *value,
                         tr_tensor_t *out_tensor);

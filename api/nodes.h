// Nodes as a program describes them, for a graph or to run at once. `arena` is guarded throughout.
#pragma once

#include "api/api.h"
#include "graph/node.h"
#include "tensor/tensor.h"

// Makes a checked node without edges, whose name is its op's. `attrs` are such as "padding=SAME", and are copied. Those
// that are left out follow from the inputs' dtypes, some of which may be unknown, or keep their defaults.
tr_status_t tr_node_describe(tr_arena_t *arena, const tr_op_t *op, tryst_list_t attrs, const tr_dtype_t *inputs,
                             int32_t input_count, tr_node_t *out_node);

// Reads the text of an attr's value. A tensor gets `tensor_dtype`.
tr_status_t tr_attr_parse(tr_arena_t *arena, const tr_attr_def_t *def, const char *text, tr_dtype_t tensor_dtype,
                          tr_attr_t *value);

// These borrow their arguments.
Tensorflow__NodeDef *tr_constant_def(tr_arena_t *arena, const char *name, Tensorflow__TensorProto *value,
                                     const char *device);
Tensorflow__NodeDef *tr_string_constant_def(tr_arena_t *arena, const char *name, const char *value, const char *device);

// As tr_tensor_to_proto, but the message borrows nothing.
tr_status_t tr_tensor_copy_to_proto(const tr_tensor_t *tensor, tr_arena_t *arena, Tensorflow__TensorProto **out_proto);

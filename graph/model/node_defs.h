// Reads and makes single NodeDefs, for code that works on a GraphDef without importing it.
#pragma once

#include "graph/node.h"
#include "tensor/tensor.h"

// Returns NULL unless the node has an attr of this name and this kind.
static inline const tr_attr_t *tr_def_attr(const Tensorflow__NodeDef *def, const char *name, tr_attr_kind_t kind) {
  return tr_node_optional_attr(&(tr_node_t){.attrs = {def->attr, (int32_t)def->n_attr}}, name, kind);
}

bool tr_graph_def_has_variables(const Tensorflow__GraphDef *def);

// Makes a Const node that borrows the arguments. `arena` must be guarded.
Tensorflow__NodeDef *tr_constant_def(tr_arena_t *arena, const char *name, Tensorflow__TensorProto *value,
                                     const char *device);

// Makes a Const node of a scalar string. It borrows the arguments, and `arena` must be guarded.
Tensorflow__NodeDef *tr_string_constant_def(tr_arena_t *arena, const char *name, const char *value, const char *device);

// Works like tr_tensor_to_proto, but the message borrows nothing from the tensor.
tr_status_t tr_tensor_copy_to_proto(const tr_tensor_t *tensor, tr_arena_t *arena, Tensorflow__TensorProto **out_proto);

// Turns the value of a `type` attr into that of a `list(type)` attr with one item.
tr_attr_t *tr_list_of_dtype(tr_arena_t *arena, const tr_attr_t *dtype);

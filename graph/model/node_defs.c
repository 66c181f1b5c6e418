#include "graph/model/node_defs.h"

#include "graph/graph_def.h"
#include "tensor/proto.h"

bool tr_graph_def_has_variables(const Tensorflow__GraphDef *def) {
  for (size_t i = 0; i < def->n_node; i++) {
    if (tr_op_declares_variable(def->node[i]->op)) return true;
  }
  return false;
}

Tensorflow__NodeDef *tr_constant_def(tr_arena_t *arena, const char *name, Tensorflow__TensorProto *value,
                                     const char *device) {
  tr_graph_t builder = {.arena = arena};
  tr_node_t node = {.name = name, .op_name = "Const"};
  tr_node_new_attr(&builder, &node, "dtype", TR_ATTR_KIND(TYPE))->type = value->dtype;
  tr_node_new_attr(&builder, &node, "value", TR_ATTR_KIND(TENSOR))->tensor = value;
  return tr_node_export(&builder, &node, device);
}

Tensorflow__NodeDef *tr_string_constant_def(tr_arena_t *arena, const char *name, const char *value,
                                            const char *device) {
  Tensorflow__TensorProto *scalar = tr_message_new(&tensorflow__tensor_proto__descriptor, arena);
  scalar->dtype = TENSORFLOW__DATA_TYPE__DT_STRING;
  scalar->string_val = TR_ARENA_NEW(arena, ProtobufCBinaryData, 1);
  scalar->string_val[scalar->n_string_val++] = tr_bytes_of_str(tr_str(value));
  return tr_constant_def(arena, name, scalar, device);
}

tr_status_t tr_tensor_copy_to_proto(const tr_tensor_t *tensor, tr_arena_t *arena, Tensorflow__TensorProto **out_proto) {
  TR_AUTO_ARENA scratch = {0};
  Tensorflow__TensorProto *borrowing;
  TR_TRY(tr_tensor_to_proto(tensor, &scratch, &borrowing));
  return tr_message_copy(borrowing, arena, out_proto);
}

tr_attr_t *tr_list_of_dtype(tr_arena_t *arena, const tr_attr_t *dtype) {
  tr_attr_t *dtypes = tr_message_new(&tensorflow__attr_value__descriptor, arena);
  dtypes->value_case = TR_ATTR_KIND(LIST);
  dtypes->list = tr_message_new(&tensorflow__attr_value__list_value__descriptor, arena);
  dtypes->list->type = tr_arena_copy(arena, &dtype->type, sizeof dtype->type);
  dtypes->list->n_type = 1;
  return dtypes;
}

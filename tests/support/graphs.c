#include "tests/support/graphs.h"

#include <ctype.h>
#include <stdlib.h>

#include "graph/graph_def.h"

enum { MAX_INPUTS = 16 };

static char *copy(tr_graph_t *graph, tr_str_t text) {
  while (tr_str_consume(&text, " ")) continue;
  return tr_arena_strdup(graph->arena, text);
}

static Tensorflow__TensorShapeProto *scalar_shape(tr_graph_t *graph) {
  return tr_message_new(&tensorflow__tensor_shape_proto__descriptor, graph->arena);
}

static Tensorflow__AttrValue__ListValue *list_of_one(tr_graph_t *graph, tr_str_t item) {
  Tensorflow__AttrValue__ListValue *list =
      tr_message_new(&tensorflow__attr_value__list_value__descriptor, graph->arena);
  if (tr_str_is(item, "()")) {
    list->shape = TR_ARENA_NEW(graph->arena, Tensorflow__TensorShapeProto *, 1);
    list->shape[list->n_shape++] = scalar_shape(graph);
  } else {
    list->type = TR_ARENA_NEW(graph->arena, Tensorflow__DataType, 1);
    list->type[list->n_type++] = (Tensorflow__DataType)tr_dtype_named(item);
  }
  return list;
}

static void add_attr(tr_graph_t *graph, tr_node_t *node, const char *name, tr_str_t value) {
  if (strcmp(name, "value") == 0) {
    Tensorflow__TensorProto *tensor = tr_message_new(&tensorflow__tensor_proto__descriptor, graph->arena);
    tensor->dtype = TENSORFLOW__DATA_TYPE__DT_INT32;
    tensor->int_val = TR_ARENA_NEW(graph->arena, int32_t, 1);
    tensor->int_val[tensor->n_int_val++] = (int32_t)strtol(value.data, NULL, 10);
    tr_node_new_attr(graph, node, name, TR_ATTR_KIND(TENSOR))->tensor = tensor;
    tr_node_set_dtype(graph, node, "dtype", TR_INT32);
  } else if (tr_str_is(value, "()")) {
    tr_node_new_attr(graph, node, name, TR_ATTR_KIND(SHAPE))->shape = scalar_shape(graph);
  } else if (tr_str_consume(&value, "[")) {
    tr_node_new_attr(graph, node, name, TR_ATTR_KIND(LIST))->list = list_of_one(graph, tr_str_split(&value, ']'));
  } else if (tr_str_consume(&value, "'")) {
    tr_node_set_string(graph, node, name, copy(graph, tr_str_split(&value, '\'')));
  } else if (tr_str_consume(&value, "loc:@")) {
    ProtobufCBinaryData *location = TR_ARENA_NEW(graph->arena, ProtobufCBinaryData, 1);
    *location = tr_bytes_of_str(tr_str(tr_arena_printf(graph->arena, "loc:@%.*s", TR_STR_ARGS(value))));
    tr_node_set_strings(graph, node, name, location, 1);
  } else if (isdigit((unsigned char)*value.data)) {
    tr_node_set_int(graph, node, name, strtoll(value.data, NULL, 10));
  } else if (tr_dtype_named(value)) {
    tr_node_set_dtype(graph, node, name, tr_dtype_named(value));
  } else {
    tr_node_set_bool(graph, node, name, tr_str_is(value, "true"));
  }
}

static Tensorflow__NodeDef *parse_node(tr_graph_t *graph, tr_str_t line) {
  tr_node_t node = {.name = copy(graph, tr_str_split(&line, ' '))};
  tr_str_consume(&line, "= ");
  node.op_name = copy(graph, tr_str_split(&line, '('));
  tr_str_t inputs = tr_str_split(&line, ')');
  const char *device = "";
  tr_node_set_dtype(graph, &node, "T", TR_INT32);
  while (line.size) {
    tr_str_t word = tr_str_split(&line, ' ');
    if (tr_str_consume(&word, "@")) {
      device = copy(graph, word);
    } else if (word.size) {
      const char *name = copy(graph, tr_str_split(&word, '='));
      add_attr(graph, &node, name, word);
    }
  }
  Tensorflow__NodeDef *def = tr_node_export(graph, &node, device);
  def->input = TR_ARENA_NEW(graph->arena, char *, MAX_INPUTS);
  while (inputs.size && def->n_input < MAX_INPUTS) def->input[def->n_input++] = copy(graph, tr_str_split(&inputs, ','));
  return def;
}

Tensorflow__GraphDef *test_graph_def(tr_arena_t *arena, const char *text) {
  tr_graph_t graph = {.arena = arena};
  TR_VECTOR(Tensorflow__NodeDef *) nodes = {0};
  for (tr_str_t rest = tr_str(text); rest.size;) TR_PUSH(arena, &nodes, parse_node(&graph, tr_str_split(&rest, '\n')));
  Tensorflow__GraphDef *def = tr_message_new(&tensorflow__graph_def__descriptor, arena);
  def->node = nodes.items;
  def->n_node = (size_t)nodes.count;
  return def;
}

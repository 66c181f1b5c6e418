#include "tests/support/graphs.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "graph/graph_def.h"
#include "tensor/elements.h"
#include "tensor/literal.h"
#include "tensor/proto.h"

#define NEW(graph, type) tr_message_new(&tensorflow__##type##__descriptor, (graph)->arena)

// Makes room for one more item in a repeated field, whose capacity is the next power of two.
static void *make_room(tr_arena_t *arena, void *items, size_t count, size_t item_size) {
  if (count & (count - 1)) return items;
  void *larger = tr_arena_alloc_array(arena, TR_MAX(2 * count, 1), item_size);
  return count ? memcpy(larger, items, count * item_size) : larger;
}

#define APPEND(graph, message, field, ...)                                                      \
  ((message)->field = make_room((graph)->arena, (void *)(message)->field, (message)->n_##field, \
                                sizeof(__typeof__(*(message)->field))),                         \
   (message)->field[(message)->n_##field++] = (__VA_ARGS__))

static char *copy(tr_graph_t *graph, tr_str_t text) {
  while (tr_str_consume(&text, " ")) continue;
  return tr_arena_strdup(graph->arena, text);
}

static Tensorflow__DataType dtype_named(tr_str_t name) { return (Tensorflow__DataType)tr_dtype_named(name); }

// `text` is what follows the opening parenthesis.
static Tensorflow__TensorShapeProto *read_shape(tr_graph_t *graph, tr_str_t *text) {
  Tensorflow__TensorShapeProto *shape = NEW(graph, tensor_shape_proto);
  for (tr_str_t sizes = tr_str_split(text, ')'); sizes.size;) {
    Tensorflow__TensorShapeProto__Dim *dim = NEW(graph, tensor_shape_proto__dim);
    dim->size = strtoll(tr_str_split(&sizes, ',').data, NULL, 10);
    APPEND(graph, shape, dim, dim);
  }
  return shape;
}

void test_fit_content(tr_arena_t *arena, Tensorflow__TensorProto *tensor) {
  enum { MAX_SIZE = 4096 };
  ProtobufCBinaryData old = tensor->tensor_content;
  if (!old.len || !tr_dtype_in(tensor->dtype, TR_ALL_DTYPES & ~TR_OBJECTS)) return;
  double size = (double)tr_dtype_size((tr_dtype_t)tensor->dtype);
  for (size_t i = 0; tensor->tensor_shape && i < tensor->tensor_shape->n_dim; i++)
    size *= (double)tensor->tensor_shape->dim[i]->size;
  size_t fitting = size > 0 && size <= MAX_SIZE ? (size_t)size : 0;
  tensor->tensor_content = (ProtobufCBinaryData){fitting, tr_arena_alloc(arena, fitting)};
  for (size_t i = 0; i < fitting; i++) tensor->tensor_content.data[i] = old.data[i % old.len];
}

static void read_literal(tr_graph_t *graph, tr_str_t literal, Tensorflow__TensorProto *tensor) {
  TR_AUTO_TENSOR value = {0};
  tr_status_t status = tr_literal_parse(literal, (tr_dtype_t)tensor->dtype, &value);
  assert(!status);
  tensor->tensor_shape = tr_shape_to_proto(tr_tensor_shape(&value), graph->arena);
  if (value.dtype != TR_STRING) {
    size_t size = tr_tensor_bytes(&value);
    tensor->tensor_content = (ProtobufCBinaryData){size, tr_arena_copy(graph->arena, tr_tensor_data(&value), size)};
  }
  for (int64_t i = 0; value.dtype == TR_STRING && i < value.count; i++) {
    tr_str_t text = tr_tensor_string(&value, i);
    APPEND(graph, tensor, string_val, (ProtobufCBinaryData){text.size, (uint8_t *)tr_arena_strdup(graph->arena, text)});
  }
}

static Tensorflow__TensorProto *read_tensor(tr_graph_t *graph, tr_str_t text) {
  Tensorflow__TensorProto *tensor = NEW(graph, tensor_proto);
  if (!isalpha((unsigned char)*text.data)) {
    tensor->dtype = TENSORFLOW__DATA_TYPE__DT_INT32;
    APPEND(graph, tensor, int_val, (int32_t)strtol(text.data, NULL, 10));
    return tensor;
  }
  tr_str_t shape = tr_str_split(&text, ':');
  tensor->dtype = dtype_named(tr_str_split(&shape, '('));
  if (text.size) read_literal(graph, text, tensor);
  if (!shape.size) return tensor;
  tensor->tensor_shape = read_shape(graph, &shape);
  test_fit_content(graph->arena, tensor);
  return tensor;
}

// Takes one value that is no list off the front of `*text`.
static tr_attr_t read_item(tr_graph_t *graph, tr_str_t *text) {
  tr_attr_t item = TENSORFLOW__ATTR_VALUE__INIT;
  if (tr_str_consume(text, "(")) {
    item.value_case = TR_ATTR_KIND(SHAPE);
    item.shape = read_shape(graph, text);
    return item;
  }
  if (tr_str_consume(text, "'")) {
    item.value_case = TR_ATTR_KIND(S);
    item.s = tr_bytes_of_str(tr_str_split(text, '\''));
    return item;
  }
  tr_str_t word = tr_str_split(text, ',');
  if (tr_str_consume(&word, "&")) {
    item.value_case = TR_ATTR_KIND(FUNC);
    item.func = NEW(graph, name_attr_list);
    item.func->name = copy(graph, word);
  } else if (memchr(word.data, '.', word.size)) {
    item.value_case = TR_ATTR_KIND(F);
    item.f = strtof(word.data, NULL);
  } else if (!isalpha((unsigned char)*word.data)) {
    item.value_case = TR_ATTR_KIND(I);
    item.i = strtoll(word.data, NULL, 10);
  } else if (tr_dtype_named(word)) {
    item.value_case = TR_ATTR_KIND(TYPE);
    item.type = dtype_named(word);
  } else {
    item.value_case = TR_ATTR_KIND(B);
    item.b = tr_str_is(word, "true");
  }
  return item;
}

static void read_list(tr_graph_t *graph, tr_str_t items, tr_attr_list_t *list) {
  for (; items.size; tr_str_consume(&items, ",")) {
    tr_attr_t item = read_item(graph, &items);
    switch (item.value_case) {
      case TR_ATTR_KIND(SHAPE): APPEND(graph, list, shape, item.shape); break;
      case TR_ATTR_KIND(S): APPEND(graph, list, s, item.s); break;
      case TR_ATTR_KIND(FUNC): APPEND(graph, list, func, item.func); break;
      case TR_ATTR_KIND(F): APPEND(graph, list, f, item.f); break;
      case TR_ATTR_KIND(I): APPEND(graph, list, i, item.i); break;
      case TR_ATTR_KIND(TYPE): APPEND(graph, list, type, item.type); break;
      default: APPEND(graph, list, b, item.b);
    }
  }
}

// The attr borrows from `text`.
static void add_attr(tr_graph_t *graph, tr_node_t *node, const char *name, const char *text) {
  tr_str_t value = tr_str(text);
  if (strcmp(name, "value") == 0) {
    Tensorflow__TensorProto *tensor = read_tensor(graph, value);
    tr_node_new_attr(graph, node, name, TR_ATTR_KIND(TENSOR))->tensor = tensor;
    tr_node_set_dtype(graph, node, "dtype", (tr_dtype_t)tensor->dtype);
  } else if (tr_str_consume(&value, "[")) {
    read_list(graph, tr_str_split(&value, ']'), tr_node_new_attr(graph, node, name, TR_ATTR_KIND(LIST))->list);
  } else if (tr_str_consume(&value, "loc:@")) {
    tr_attr_list_t *list = tr_node_new_attr(graph, node, name, TR_ATTR_KIND(LIST))->list;
    APPEND(graph, list, s, tr_bytes_of_str(tr_str(text)));
  } else {
    *tr_node_new_attr(graph, node, name, TR_ATTR_KIND(B)) = read_item(graph, &value);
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
      add_attr(graph, &node, name, copy(graph, word));
    }
  }
  Tensorflow__NodeDef *def = tr_node_export(graph, &node, device);
  while (inputs.size) APPEND(graph, def, input, copy(graph, tr_str_split(&inputs, ',')));
  return def;
}

static Tensorflow__OpDef__ArgDef *make_arg(tr_graph_t *graph, char *name, tr_str_t dtype) {
  Tensorflow__OpDef__ArgDef *arg = NEW(graph, op_def__arg_def);
  arg->name = name;
  arg->type = dtype_named(dtype);
  return arg;
}

// `line` is what follows "def ". It takes the body and the results off the front of `*rest`.
static Tensorflow__FunctionDef *parse_function(tr_graph_t *graph, tr_str_t line, tr_str_t *rest) {
  Tensorflow__FunctionDef *function = NEW(graph, function_def);
  Tensorflow__OpDef *signature = function->signature = NEW(graph, op_def);
  signature->name = copy(graph, tr_str_split(&line, '('));
  for (tr_str_t args = tr_str_split(&line, ')'); args.size;) {
    char *name = copy(graph, tr_str_split(&args, ':'));
    APPEND(graph, signature, input_arg, make_arg(graph, name, tr_str_split(&args, ',')));
  }
  for (line = tr_str_split(rest, '\n'); !tr_str_consume(&line, "return "); line = tr_str_split(rest, '\n'))
    APPEND(graph, function, node_def, parse_node(graph, line));
  while (line.size) {
    Tensorflow__FunctionDef__RetEntry *result = NEW(graph, function_def__ret_entry);
    result->key = tr_arena_printf(graph->arena, "result%zu", function->n_ret);
    result->value = copy(graph, tr_str_split(&line, '='));
    APPEND(graph, function, ret, result);
    APPEND(graph, signature, output_arg, make_arg(graph, result->key, tr_str_split(&line, ' ')));
  }
  return function;
}

Tensorflow__GraphDef *test_graph_def(tr_arena_t *arena, const char *text) {
  tr_graph_t graph = {.arena = arena};
  Tensorflow__GraphDef *def = NEW(&graph, graph_def);
  for (tr_str_t rest = tr_str(text); rest.size;) {
    tr_str_t line = tr_str_split(&rest, '\n');
    if (tr_str_consume(&line, "def ")) {
      if (!def->library) def->library = NEW(&graph, function_def_library);
      APPEND(&graph, def->library, function, parse_function(&graph, line, &rest));
    } else {
      APPEND(&graph, def, node, parse_node(&graph, line));
    }
  }
  return def;
}

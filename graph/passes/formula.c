#include "graph/passes/formula.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "graph/validate.h"

typedef struct {
  const tr_formula_scope_t *scope;
  tr_graph_t *graph;
  const char *next;
} parser_t;

static bool accept(parser_t *parser, const char *token) {
  parser->next += strspn(parser->next, " ");
  bool is_next = strncmp(parser->next, token, strlen(token)) == 0;
  if (is_next) parser->next += strlen(token);
  return is_next;
}

static void expect(parser_t *parser, const char *token) {
  TR_UNUSED bool is_there = accept(parser, token);
  assert(is_there);
}

static const char *word(parser_t *parser) {
  accept(parser, "");
  const char *start = parser->next;
  while (isalnum((unsigned char)*parser->next) || *parser->next == '_' || *parser->next == '-') parser->next++;
  return tr_arena_strdup(parser->graph->arena, (tr_str_t){start, (size_t)(parser->next - start)});
}

static bool is_number(const char *text) { return isdigit((unsigned char)*text) || *text == '-'; }

static int32_t number_of(const char *text) { return (int32_t)strtol(text, NULL, 10); }

static tr_dtype_t dtype_of(const parser_t *parser, tr_endpoint_t value) {
  return tr_type_dtype(tr_graph_type(parser->graph, value));
}

static tr_status_t open_node(parser_t *parser, const char *op_name, tr_node_t **out_node) {
  *out_node = tr_graph_add_beside(parser->graph, parser->scope->forward, op_name, op_name);
  return (*out_node)->op ? TR_OK : tr_error(TR_NOT_FOUND, "Op type not registered '%s' in Tryst", op_name);
}

// Lists of inputs share equally what the single inputs leave.
static void infer_attrs(parser_t *parser, tr_node_t *node) {
  const tr_arg_defs_t *args = &node->op->inputs;
  int32_t list_count = 0;
  for (int i = 0; i < args->count; i++) list_count += args->items[i].count_attr != NULL;
  int32_t list_length = (node->inputs.count - (args->count - list_count)) / TR_MAX(list_count, 1);
  for (int32_t i = 0, next = 0; i < args->count; next += args->items[i++].count_attr ? list_length : 1) {
    const tr_arg_def_t *arg = &args->items[i];
    if (arg->count_attr) tr_node_set_int(parser->graph, node, arg->count_attr, list_length);
    if (arg->type_attr && next < node->inputs.count)
      tr_node_set_dtype(parser->graph, node, arg->type_attr, dtype_of(parser, node->inputs.items[next]));
  }
}

static void inherit_attrs(parser_t *parser, tr_node_t *node) {
  const tr_node_t *forward = parser->scope->forward;
  for (int i = 0; i < node->op->attrs.count; i++) {
    const tr_attr_def_t *def = &node->op->attrs.items[i];
    if (def->kind != TR_ATTR_KIND(TYPE) && tr_op_find_attr(forward->op, def->name))
      tr_node_set_attr(parser->graph, node, def->name, tr_node_attr(forward, def->name));
  }
}

static tr_status_t close_node(parser_t *parser, tr_node_t *node) {
  int32_t input_count;
  TR_TRY(tr_node_fault(node, tr_node_infer_types(parser->graph->arena, node, &input_count)));
  return tr_node_fault(node, tr_node_check_inputs(parser->graph, node, input_count));
}

static void parse_attr(parser_t *parser, tr_node_t *node) {
  const tr_node_t *forward = parser->scope->forward;
  const char *name = word(parser);
  expect(parser, "=");
  bool is_negated = accept(parser, "!");
  const char *value = word(parser);
  tr_attr_kind_t kind = tr_op_find_attr(node->op, name)->kind;
  if (kind == TR_ATTR_KIND(I)) {
    tr_node_set_int(parser->graph, node, name, is_number(value) ? number_of(value) : tr_attr_int(forward, value));
  } else if (kind == TR_ATTR_KIND(TYPE)) {
    tr_dtype_t own = tr_type_dtype(forward->input_types[parser->scope->input]);
    tr_node_set_dtype(parser->graph, node, name, strcmp(value, "x") == 0 ? own : tr_dtype_named(tr_str(value)));
  } else {
    bool is_set = tr_op_find_attr(forward->op, value) ? tr_attr_bool(forward, value) : strcmp(value, "true") == 0;
    tr_node_set_bool(parser->graph, node, name, is_set != is_negated);
  }
}

static tr_status_t parse_constant(parser_t *parser, const char *digits, tr_endpoint_t *out_value) {
  tr_graph_t *graph = parser->graph;
  bool is_real = accept(parser, ".");
  double real = is_real ? strtod(tr_arena_printf(graph->arena, "%s.%s", digits, word(parser)), NULL) : 0;
  int32_t integer = number_of(digits);
  Tensorflow__TensorProto *proto = tr_message_new(&tensorflow__tensor_proto__descriptor, graph->arena);
  proto->dtype = (Tensorflow__DataType)(is_real ? TR_DOUBLE : TR_INT32);
  tr_str_t bytes = is_real ? TR_KEY_OF(real) : TR_KEY_OF(integer);
  proto->tensor_content = (ProtobufCBinaryData){bytes.size, tr_arena_copy(graph->arena, bytes.data, bytes.size)};
  tr_node_t *node = tr_graph_add_beside(graph, parser->scope->forward, "Const", "Const");
  tr_node_new_attr(graph, node, "value", TR_ATTR_KIND(TENSOR))->tensor = proto;
  tr_node_set_dtype(graph, node, "dtype", (tr_dtype_t)proto->dtype);
  tr_node_add_control(graph, node, parser->scope->anchor);
  tr_node_seal(graph, node);
  *out_value = tr_output(node, 0);
  if (!is_real) return TR_OK;
  TR_TRY(open_node(parser, "Cast", &node));
  tr_node_add_input(graph, node, *out_value);
  infer_attrs(parser, node);
  tr_node_set_dtype(graph, node, "DstT", dtype_of(parser, parser->scope->gradients[0]));
  *out_value = tr_output(node, 0);
  return close_node(parser, node);
}

static tr_status_t parse_value(parser_t *parser, tr_endpoint_t *out_value);

static tr_status_t parse_argument(parser_t *parser, tr_node_t *node) {
  const tr_node_t *forward = parser->scope->forward;
  if (accept(parser, "shapes*")) {
    for (int i = 0; i < forward->inputs.count - 1; i++) {
      tr_endpoint_t input = forward->inputs.items[i];
      tr_node_t *shape = tr_graph_add_typed(parser->graph, forward, "Shape", "Shape", dtype_of(parser, input), input);
      tr_node_add_input(parser->graph, node, tr_output(shape, 0));
    }
  } else if (accept(parser, "g*")) {
    for (int i = 0; i < forward->output_count; i++) tr_node_add_input(parser->graph, node, parser->scope->gradients[i]);
  } else {
    tr_endpoint_t value;
    TR_TRY(parse_value(parser, &value));
    tr_node_add_input(parser->graph, node, value);
  }
  return TR_OK;
}

static tr_status_t parse_node(parser_t *parser, const char *op_name, tr_endpoint_t *out_value) {
  tr_node_t *node;
  TR_TRY(open_node(parser, op_name, &node));
  do {
    TR_TRY(parse_argument(parser, node));
  } while (accept(parser, ","));
  inherit_attrs(parser, node);
  infer_attrs(parser, node);
  for (bool has_attr = accept(parser, ";"); has_attr; has_attr = accept(parser, ",")) parse_attr(parser, node);
  expect(parser, ")");
  *out_value = tr_output(node, 0);
  if (accept(parser, ".")) out_value->port = accept(parser, "i") ? parser->scope->input : number_of(word(parser));
  return close_node(parser, node);
}

static tr_status_t parse_value(parser_t *parser, tr_endpoint_t *out_value) {
  const tr_formula_scope_t *scope = parser->scope;
  const char *name = word(parser);
  if (is_number(name)) return parse_constant(parser, name, out_value);
  if (accept(parser, "(")) return parse_node(parser, name, out_value);
  int32_t index = number_of(name + 1);
  if (*name == 'x') {
    if (!name[1]) index = scope->input;
    *out_value = scope->forward->inputs.items[name[1] == 'n' ? scope->forward->inputs.count - 1 : index];
  } else {
    *out_value = *name == 'y' ? tr_output(scope->forward, index) : scope->gradients[index];
  }
  return TR_OK;
}

tr_status_t tr_formula_build(const tr_formula_scope_t *scope, const char *formula, tr_endpoint_t *out_value) {
  parser_t parser = {scope, scope->graph, formula};
  if (strchr(formula, '?')) parser.next = strchr(formula, tr_attr_bool(scope->forward, word(&parser)) ? '?' : ':') + 1;
  return parse_value(&parser, out_value);
}

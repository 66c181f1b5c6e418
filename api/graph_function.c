// Turns a graph into a function of another graph's library.
#include "api/graph.h"
#include "graph/validate.h"
#include "proto/message.h"

typedef struct {
  const char *name;
  const tr_model_t *body;
  tryst_list_t inputs;
  tryst_list_t outputs;
  tr_arena_t *arena;     // Holds the function, which borrows from the body, until it is copied into the graph.
  tr_index_t arguments;  // From a placeholder's name to its position.
  Tensorflow__FunctionDef *function;
} conversion_t;

// In a function, a tensor is "argument" or "node:output_arg:index". The names of arguments must be in lower case.
static tr_status_t rename_tensor(const conversion_t *conversion, const char *tensor, char **out_name) {
  Tensorflow__NodeDef *def;
  int32_t port;
  TR_TRY(tr_model_find_node(conversion->body, tensor, &def, &port));
  int32_t argument = tr_index_get(&conversion->arguments, tr_str(def->name));
  if (argument >= 0 || *tensor == '^') {
    const char *name = argument >= 0 ? conversion->function->signature->input_arg[argument]->name : def->name;
    *out_name = tr_arena_printf(conversion->arena, "%s%s", *tensor == '^' ? "^" : "", name);
    return TR_OK;
  }
  tr_node_t node;
  TR_TRY(tr_model_view_node(conversion->body, def, conversion->arena, &node));
  for (int i = 0; node.op && i < node.op->outputs.count; i++) {
    const tr_arg_def_t *arg = &node.op->outputs.items[i];
    if (port < tr_arg_length(&node, arg)) {
      *out_name = tr_arena_printf(conversion->arena, "%s:%s:%d", def->name, arg->name, port);
      return TR_OK;
    }
    port -= tr_arg_length(&node, arg);
  }
  return tr_invalid("'%s' is no output of an op that Tryst has", tensor);
}

static tr_status_t describe_args(const conversion_t *conversion, tryst_list_t tensors, const char *stem,
                                 Tensorflow__OpDef__ArgDef ***out_args, size_t *out_count) {
  *out_count = tr_list_length(tensors);
  *out_args = TR_ARENA_NEW(conversion->arena, Tensorflow__OpDef__ArgDef *, *out_count);
  for (size_t i = 0; i < *out_count; i++) {
    tr_tensor_type_t type;
    TR_TRY(tr_model_tensor_type(conversion->body, tensors[i], &type));
    TR_REQUIRE(type.dtype, "the dtype of '%s' is unknown", tensors[i]);
    Tensorflow__OpDef__ArgDef *arg = tr_message_new(&tensorflow__op_def__arg_def__descriptor, conversion->arena);
    arg->name = tr_arena_printf(conversion->arena, "%s_%zu", stem, i);
    while (tr_index_get(&conversion->body->names, tr_str(arg->name)) >= 0)
      arg->name = tr_arena_printf(conversion->arena, "%s_", arg->name);
    arg->type = (Tensorflow__DataType)type.dtype;
    (*out_args)[i] = arg;
  }
  return TR_OK;
}

static tr_status_t convert_signature(conversion_t *conversion) {
  Tensorflow__OpDef *signature = tr_message_new(&tensorflow__op_def__descriptor, conversion->arena);
  conversion->function->signature = signature;
  signature->name = (char *)conversion->name;
  TR_TRY(describe_args(conversion, conversion->inputs, "argument", &signature->input_arg, &signature->n_input_arg));
  TR_TRY(describe_args(conversion, conversion->outputs, "result", &signature->output_arg, &signature->n_output_arg));
  for (int32_t i = 0; i < (int32_t)signature->n_input_arg; i++) {
    Tensorflow__NodeDef *def;
    TR_TRY(tr_model_find_node(conversion->body, conversion->inputs[i], &def, &(int32_t){0}));
    TR_REQUIRE(strcmp(def->op, "Placeholder") == 0, "input '%s' is not a Placeholder", def->name);
    TR_REQUIRE(tr_index_add(&conversion->arguments, conversion->arena, tr_str(def->name), i) == i,
               "input '%s' is given twice", def->name);
  }
  return TR_OK;
}

static void require_node(const conversion_t *conversion, char *name) {
  Tensorflow__FunctionDef *function = conversion->function;
  Tensorflow__FunctionDef__ControlRetEntry *entry =
      tr_message_new(&tensorflow__function_def__control_ret_entry__descriptor, conversion->arena);
  entry->key = entry->value = name;
  function->control_ret[function->n_control_ret++] = entry;
  function->signature->control_output[function->signature->n_control_output++] = name;
  function->signature->is_stateful = true;
}

static tr_status_t convert_nodes(const conversion_t *conversion) {
  tr_arena_t *arena = conversion->arena;
  Tensorflow__FunctionDef *function = conversion->function;
  const Tensorflow__GraphDef *body = conversion->body->def;
  function->node_def = TR_ARENA_NEW(arena, Tensorflow__NodeDef *, body->n_node);
  function->control_ret = TR_ARENA_NEW(arena, Tensorflow__FunctionDef__ControlRetEntry *, body->n_node);
  function->signature->control_output = TR_ARENA_NEW(arena, char *, body->n_node);
  for (size_t i = 0; i < body->n_node; i++) {
    const Tensorflow__NodeDef *original = body->node[i];
    if (tr_index_get(&conversion->arguments, tr_str(original->name)) >= 0) continue;
    TR_REQUIRE(strcmp(original->op, "Placeholder") != 0, "placeholder '%s' is not among the inputs", original->name);
    Tensorflow__NodeDef *node = function->node_def[function->n_node_def++] =
        tr_arena_copy(arena, original, sizeof *node);
    node->input = TR_ARENA_NEW(arena, char *, node->n_input);
    for (size_t j = 0; j < node->n_input; j++) TR_TRY(rename_tensor(conversion, original->input[j], &node->input[j]));
    const tr_op_t *op = tr_model_find_op(conversion->body, node->op);
    if (op && op->is_stateful) require_node(conversion, node->name);
  }
  return TR_OK;
}

static tr_status_t convert(void *context) {
  conversion_t *conversion = context;
  Tensorflow__FunctionDef *function = tr_message_new(&tensorflow__function_def__descriptor, conversion->arena);
  conversion->function = function;
  TR_TRY(convert_signature(conversion));
  TR_TRY(convert_nodes(conversion));
  function->n_ret = function->signature->n_output_arg;
  function->ret = TR_ARENA_NEW(conversion->arena, Tensorflow__FunctionDef__RetEntry *, function->n_ret);
  for (size_t i = 0; i < function->n_ret; i++) {
    function->ret[i] = tr_message_new(&tensorflow__function_def__ret_entry__descriptor, conversion->arena);
    function->ret[i]->key = function->signature->output_arg[i]->name;
    TR_TRY(rename_tensor(conversion, conversion->outputs[i], &function->ret[i]->value));
  }
  return TR_OK;
}

tryst_status_t tryst_graph_add_function(tryst_graph_t *graph, const char *name, const tryst_graph_t *body,
                                        tryst_list_t inputs, tryst_list_t outputs) {
  TR_AUTO_ARENA arena = {0};
  conversion_t conversion = {name, &body->model, inputs, outputs, .arena = &arena};
  tr_status_t status = tr_arena_guard(&arena, convert, &conversion);
  if (!status) status = tr_model_add_functions_of(&graph->model, &body->model);  // The body may call them.
  if (!status) status = tr_model_add_function(&graph->model, conversion.function);
  return tr_status_annotate(status, "function '%s'", name);
}

// Turns a graph into a function of another graph's library.
#include "api/graph.h"
#include "api/nodes.h"
#include "graph/validate.h"

typedef struct {
  tryst_graph_t *graph;
  const char *name;
  const tryst_graph_t *body;
  tryst_list_t inputs;
  tryst_list_t outputs;
  tr_arena_t *arena;     // For scratch: the function borrows from the body until it is copied into the graph.
  tr_index_t arguments;  // From a placeholder's name to its position.
  Tensorflow__FunctionDef *function;
} conversion_t;

// In a function, a tensor is "argument" or "node:output_arg:index". The names of arguments must be in lower case.
static tr_status_t rename_tensor(const conversion_t *conversion, const char *tensor, char **out_name) {
  Tensorflow__NodeDef *def;
  int32_t port;
  TR_TRY(tr_graph_find_def(conversion->body, tensor, &def, &port));
  int32_t argument = tr_index_get(&conversion->arguments, tr_str(def->name));
  if (argument >= 0 || *tensor == '^') {
    const char *name = argument >= 0 ? conversion->function->signature->input_arg[argument]->name : def->name;
    *out_name = tr_arena_printf(conversion->arena, "%s%s", *tensor == '^' ? "^" : "", name);
    return TR_OK;
  }
  tr_node_t node;
  TR_TRY(tr_graph_view_node(conversion->body, def, conversion->arena, &node));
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
    TR_TRY(tr_graph_tensor_type(conversion->body, tensors[i], &type));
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
    TR_TRY(tr_graph_find_def(conversion->body, conversion->inputs[i], &def, &(int32_t){0}));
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
    const tr_op_t *op = tr_graph_find_op(conversion->body, node->op);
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

static tr_status_t check_same(const Tensorflow__FunctionDef *present, const Tensorflow__FunctionDef *function) {
  TR_AUTO_BUF first = {0};
  TR_AUTO_BUF second = {0};
  tr_message_pack(present, &first);
  tr_message_pack(function, &second);
  if (first.failed || second.failed) return tr_out_of_memory();
  if (tr_str_equal(tr_buf_str(&first), tr_buf_str(&second))) return TR_OK;
  return tr_error(TR_ALREADY_EXISTS, "there is another function named '%s'", function->signature->name);
}

tr_status_t tr_graph_copy_function(tryst_graph_t *graph, const Tensorflow__FunctionDef *function) {
  const tr_op_t *present = tr_graph_find_op(graph, function->signature->name);
  if (present && !present->function) return tr_error(TR_ALREADY_EXISTS, "'%s' is the name of an op", present->name);
  if (present) return check_same(present->function, function);
  if (!graph->def->library)
    graph->def->library = tr_message_new(&tensorflow__function_def_library__descriptor, &graph->arena);
  Tensorflow__FunctionDefLibrary *library = graph->def->library;
  if ((int32_t)library->n_function >= graph->function_capacity) {
    library->function = tr_arena_grow(&graph->arena, library->function, (int32_t)library->n_function,
                                      &graph->function_capacity, sizeof *library->function);
  }
  Tensorflow__FunctionDefLibrary addition = {.function = &library->function[library->n_function], .n_function = 1};
  TR_TRY(tr_message_copy(function, &graph->arena, addition.function));
  TR_TRY(tr_library_add(&graph->library, &graph->arena, &addition));
  library->n_function++;
  return TR_OK;
}

tr_status_t tr_graph_copy_functions(tryst_graph_t *graph, const tr_library_t *library) {
  for (int i = 0; i < library->functions.count; i++)
    TR_TRY(tr_graph_copy_function(graph, library->functions.items[i]->function));
  return TR_OK;
}

// The body's own functions come along, since it may call them.
static tr_status_t install(void *context) {
  const conversion_t *conversion = context;
  TR_TRY(tr_graph_copy_functions(conversion->graph, &conversion->body->library));
  return tr_graph_copy_function(conversion->graph, conversion->function);
}

tryst_status_t tryst_graph_add_function(tryst_graph_t *graph, const char *name, const tryst_graph_t *body,
                                        tryst_list_t inputs, tryst_list_t outputs) {
  TR_AUTO_ARENA arena = {0};
  conversion_t conversion = {graph, name, body, inputs, outputs, .arena = &arena};
  tr_status_t status = tr_arena_guard(&arena, convert, &conversion);
  if (!status) status = tr_arena_guard(&graph->arena, install, &conversion);
  return tr_status_annotate(status, "function '%s'", name);
}

#include "services/eager/stock_export.h"

#include "graph/graph_def.h"
#include "graph/validate.h"

typedef struct {
  tr_graph_t *graph;
  Tensorflow__FunctionDef *def;
  const char **arg_names;  // For each node, the name of the argument that replaces it, or NULL.
} exporter_t;

// Returns whether the node is a receive of one of the whole call's operands, or a send of one of its results.
static bool is_client_terminated(const tr_node_t *node, tr_role_t role) {
  return tr_node_role(node) == role && tr_attr_bool(node, "client_terminated") && tr_node_attr(node, "_edge");
}

static char *add_arg_def(tr_graph_t *graph, Tensorflow__OpDef__ArgDef **defs, size_t *count, const char *prefix,
                         tr_type_t type) {
  Tensorflow__OpDef__ArgDef *arg = tr_message_new(&tensorflow__op_def__arg_def__descriptor, graph->arena);
  arg->name = tr_arena_printf(graph->arena, "%s_%zu", prefix, *count);
  arg->type = (Tensorflow__DataType)tr_type_dtype(type);
  defs[(*count)++] = arg;
  return arg->name;
}

// Inside a FunctionDef, a tensor is called "node:output_arg:index".
static char *name_tensor(const exporter_t *exporter, tr_endpoint_t tensor) {
  if (exporter->arg_names[tensor.node]) return (char *)exporter->arg_names[tensor.node];
  const tr_node_t *node = tr_graph_node(exporter->graph, tensor.node);
  const tr_arg_def_t *arg = node->op->outputs.items;
  for (; tensor.port >= tr_arg_length(node, arg); arg++) tensor.port -= tr_arg_length(node, arg);
  return tr_arena_printf(exporter->graph->arena, "%s:%s:%d", node->name, arg->name, tensor.port);
}

static void export_node(exporter_t *exporter, const tr_node_t *node, const char *device) {
  tr_arena_t *arena = exporter->graph->arena;
  Tensorflow__NodeDef *def = exporter->def->node_def[exporter->def->n_node_def++] =
      tr_node_export(exporter->graph, node, device);
  for (int i = 0; i < node->inputs.count; i++) def->input[i] = name_tensor(exporter, node->inputs.items[i]);
  for (int i = 0; i < node->controls.count; i++) {
    const char *arg = exporter->arg_names[node->controls.items[i]];
    if (arg) def->input[node->inputs.count + i] = tr_arena_printf(arena, "^%s", arg);
  }
  def->attr = TR_ARENA_NEW(arena, tr_attr_entry_t *, node->attrs.count);
  def->n_attr = 0;
  for (int i = 0; i < node->attrs.count; i++) {  // The _class attr may name a node of another task.
    if (strcmp(node->attrs.items[i]->key, "_class") != 0) def->attr[def->n_attr++] = node->attrs.items[i];
  }
}

static void export_result(exporter_t *exporter, const tr_node_t *send) {
  tr_graph_t *graph = exporter->graph;
  Tensorflow__OpDef *signature = exporter->def->signature;
  Tensorflow__FunctionDef__RetEntry *entry = exporter->def->ret[exporter->def->n_ret++] =
      tr_message_new(&tensorflow__function_def__ret_entry__descriptor, graph->arena);
  entry->key =
      add_arg_def(graph, signature->output_arg, &signature->n_output_arg, "tryst_result", send->input_types[0]);
  entry->value = name_tensor(exporter, send->inputs.items[0]);
}

static void export_root(exporter_t *exporter, const tr_node_t *node) {
  Tensorflow__OpDef *signature = exporter->def->signature;
  Tensorflow__FunctionDef__ControlRetEntry *entry = exporter->def->control_ret[exporter->def->n_control_ret++] =
      tr_message_new(&tensorflow__function_def__control_ret_entry__descriptor, exporter->graph->arena);
  entry->key = entry->value = signature->control_output[signature->n_control_output++] = (char *)node->name;
}

static Tensorflow__FunctionDef *new_function(tr_arena_t *arena, const char *name, int32_t capacity) {
  Tensorflow__FunctionDef *def = tr_message_new(&tensorflow__function_def__descriptor, arena);
  def->node_def = TR_ARENA_NEW(arena, Tensorflow__NodeDef *, capacity);
  def->ret = TR_ARENA_NEW(arena, Tensorflow__FunctionDef__RetEntry *, capacity);
  def->control_ret = TR_ARENA_NEW(arena, Tensorflow__FunctionDef__ControlRetEntry *, capacity);
  Tensorflow__OpDef *signature = def->signature = tr_message_new(&tensorflow__op_def__descriptor, arena);
  signature->name = (char *)name;
  signature->is_stateful = true;
  signature->input_arg = TR_ARENA_NEW(arena, Tensorflow__OpDef__ArgDef *, capacity);
  signature->output_arg = TR_ARENA_NEW(arena, Tensorflow__OpDef__ArgDef *, capacity);
  signature->control_output = TR_ARENA_NEW(arena, char *, capacity);
  return def;
}

Tensorflow__FunctionDef *tr_component_export(tr_graph_t *graph, const char *device, tr_component_t *component) {
  tr_ints_t members = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    if (tr_graph_node(graph, id)->task == component->task) TR_PUSH(graph->arena, &members, id);
  }
  exporter_t exporter = {graph, new_function(graph->arena, component->name, members.count),
                         TR_ARENA_NEW(graph->arena, const char *, graph->nodes.count)};
  Tensorflow__OpDef *signature = exporter.def->signature;
  for (int32_t i = 0; i < members.count; i++) {
    const tr_node_t *node = tr_graph_node(graph, members.items[i]);
    if (!is_client_terminated(node, TR_ROLE_RECV)) continue;
    exporter.arg_names[node->id] =
        add_arg_def(graph, signature->input_arg, &signature->n_input_arg, "tryst_arg", node->output_types[0]);
    TR_PUSH(graph->arena, &component->operands, (int32_t)tr_attr_int(node, "_edge"));
  }
  for (int32_t i = 0; i < members.count; i++) {
    const tr_node_t *node = tr_graph_node(graph, members.items[i]);
    if (is_client_terminated(node, TR_ROLE_SEND)) {
      export_result(&exporter, node);
      TR_PUSH(graph->arena, &component->results, (int32_t)tr_attr_int(node, "_edge"));
    } else if (!exporter.arg_names[node->id]) {
      export_node(&exporter, node, device);
      if (tr_node_attr(node, "_is_root")) export_root(&exporter, node);
    }
  }
  return exporter.def;
}

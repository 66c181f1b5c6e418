#include "api/graph.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "graph/graph_def.h"
#include "graph/placeholder.h"
#include "graph/validate.h"
#include "kernels/plugin/plugin.h"
#include "kernels/registry.h"

// What TensorFlow 2.19 gives the graphs that it makes.
enum { PRODUCER_VERSION = 2129 };

const tr_flag_t tr_plugin_flags[] = {
    {"plugin", "FILE", "also know the custom ops of this shared library", TR_FLAG_REPEATS},
    {0},
};

tr_status_t tr_ops_add_all(tr_ops_t *ops, const tr_arguments_t *arguments) {
  TR_USE_PLAIN_LOCALE;
  TR_TRY(tr_ops_add_builtins(ops));
  TR_TRY(tr_ops_add_standard_kernels(ops));
  for (int i = 0; tr_flag_at(arguments, "plugin", i); i++)
    TR_TRY(tr_ops_add_plugin(ops, tr_flag_at(arguments, "plugin", i)));
  return TR_OK;
}

tr_status_t tr_graph_create(const tr_arguments_t *arguments, tryst_graph_t **out_graph) {
  TR_AUTO(graph) *graph = TR_NEW(tryst_graph_t);
  if (!graph) return tr_out_of_memory();
  graph->format = "GraphDef";
  graph->def = tr_message_new(&tensorflow__graph_def__descriptor, &graph->arena);
  Tensorflow__VersionDef *versions = tr_message_new(&tensorflow__version_def__descriptor, &graph->arena);
  if (!graph->def || !versions) return tr_out_of_memory();
  versions->producer = PRODUCER_VERSION;
  graph->def->versions = versions;
  TR_TRY(tr_ops_add_all(&graph->ops, arguments));
  *out_graph = TR_TAKE(graph);
  return TR_OK;
}

tryst_status_t tryst_graph_create(tryst_list_t options, tryst_graph_t **out_graph) {
  *out_graph = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_plugin_flags), options, &arguments));
  return tr_graph_create(&arguments, out_graph);
}

void tryst_graph_destroy(tryst_graph_t *graph) {
  if (!graph) return;
  tr_ops_deinit(&graph->ops);
  tr_arena_deinit(&graph->arena);
  tr_free(graph);
}

tr_status_t tr_graph_set_def(tryst_graph_t *graph, Tensorflow__GraphDef *def) {
  TR_REQUIRE(def && (def->n_node || (def->library && def->library->n_function)), "the graph has no nodes");
  TR_REQUIRE(def->n_node <= TR_MAX_NODES, "the graph has more than the limit of %d nodes", TR_MAX_NODES);
  graph->def = def;
  for (size_t i = 0; i < def->n_node; i++)
    tr_index_add(&graph->names, &graph->arena, tr_str(def->node[i]->name), (int32_t)i);
  return tr_library_add(&graph->library, &graph->arena, def->library);
}

void tr_graph_append(tryst_graph_t *graph, Tensorflow__NodeDef *node) {
  Tensorflow__GraphDef *def = graph->def;
  int32_t count = (int32_t)def->n_node;
  if (count >= graph->node_capacity)
    def->node = tr_arena_grow(&graph->arena, def->node, count, &graph->node_capacity, sizeof *def->node);
  tr_index_add(&graph->names, &graph->arena, tr_str(node->name), count);
  def->node[def->n_node++] = node;
}

const tr_op_t *tr_graph_find_op(const tryst_graph_t *graph, const char *name) {
  const tr_op_t *op = tr_ops_find(&graph->ops, name);
  return op ? op : tr_library_find(&graph->library, name);
}

static tryst_list_t names_of(const tr_ports_t *ports) {
  static const char *const none[] = {NULL};
  return ports->names ? ports->names : none;
}

tryst_list_t tryst_graph_inputs(const tryst_graph_t *graph) { return names_of(&graph->signature.inputs); }

tryst_list_t tryst_graph_outputs(const tryst_graph_t *graph) { return names_of(&graph->signature.outputs); }

static int compare_name_with_port(const void *name, const void *port) {
  return strcmp(name, ((const tr_port_t *)port)->name);
}

const tr_port_t *tr_ports_find(const tr_ports_t *ports, const char *name) {
  if (!ports->count) return NULL;
  return bsearch(name, ports->items, (size_t)ports->count, sizeof(tr_port_t), compare_name_with_port);
}

tr_status_t tr_graph_find_def(const tryst_graph_t *graph, const char *tensor, Tensorflow__NodeDef **out_def,
                              int32_t *out_port) {
  tr_str_t name = tr_tensor_name_split(tensor + (*tensor == '^'), out_port);
  int32_t position = tr_index_get(&graph->names, name);
  if (position < 0) return tr_error(TR_NOT_FOUND, "the graph has no node '%.*s'", TR_STR_ARGS(name));
  *out_def = graph->def->node[position];
  return TR_OK;
}

static tr_status_t resolve(const tryst_graph_t *graph, const tr_ports_t *ports, const char *kind, const char *name,
                           const char **out_tensor) {
  const tr_port_t *port = tr_ports_find(ports, name);
  *out_tensor = port ? port->tensor : name;
  Tensorflow__NodeDef *def;
  tr_status_t status = tr_graph_find_def(graph, *out_tensor, &def, &(int32_t){0});
  if (!status || port || strcmp(graph->format, "GraphDef") == 0) return status;
  if (!graph->signatures.count) return tr_status_append(status, ", and the %s has no signature", graph->format);
  TR_AUTO_BUF names = {0};
  if (!graph->signature.name) {
    for (int i = 0; i < graph->signatures.count; i++) tr_buf_printf(&names, " '%s'", graph->signatures.items[i].name);
    return tr_status_append(status, ", and no signature 'serving_default'; --signature takes%.*s",
                            TR_STR_ARGS(tr_buf_str(&names)));
  }
  for (int i = 0; i < ports->count; i++) tr_buf_printf(&names, "%s'%s'", i ? ", " : "", ports->items[i].name);
  return tr_status_append(status, ", and the %s of signature '%s' are: %.*s", kind, graph->signature.name,
                          TR_STR_ARGS(names.size ? tr_buf_str(&names) : tr_str("none")));
}

tr_status_t tr_graph_resolve_input(const tryst_graph_t *graph, const char *name, const char **out_tensor) {
  return resolve(graph, &graph->signature.inputs, "inputs", name, out_tensor);
}

tr_status_t tr_graph_resolve_output(const tryst_graph_t *graph, const char *name, const char **out_tensor) {
  return resolve(graph, &graph->signature.outputs, "outputs", name, out_tensor);
}

tr_status_t tr_graph_view_node(const tryst_graph_t *graph, const Tensorflow__NodeDef *def, tr_arena_t *arena,
                               tr_node_t *out_node) {
  *out_node = (tr_node_t){.name = def->name,
                          .op_name = def->op,
                          .op = tr_graph_find_op(graph, def->op),
                          .attrs = {def->attr, (int32_t)def->n_attr}};
  return tr_node_fault(out_node, tr_node_infer_types(arena, out_node, &(int32_t){0}));
}

typedef struct {
  const tryst_graph_t *graph;
  const char *tensor;
  tr_arena_t *arena;
  tr_tensor_type_t *type;
} type_query_t;

static tr_status_t find_type(void *context) {
  const type_query_t *query = context;
  Tensorflow__NodeDef *def;
  int32_t port;
  tr_node_t node;
  TR_TRY(tr_graph_find_def(query->graph, query->tensor, &def, &port));
  TR_TRY(tr_graph_view_node(query->graph, def, query->arena, &node));
  if (!node.op) return TR_OK;
  TR_REQUIRE(port < node.output_count, "there is no tensor '%s': the node has %d outputs", query->tensor,
             node.output_count);
  tr_dtype_t dtype = tr_type_dtype(node.output_types[port]);
  if (tr_dtype_in(dtype, TR_ALL_DTYPES)) query->type->dtype = dtype;
  query->type->shape = tr_placeholder_shape(query->graph->def, &node);
  return TR_OK;
}

tr_status_t tr_graph_tensor_type(const tryst_graph_t *graph, const char *tensor, tr_tensor_type_t *out_type) {
  *out_type = (tr_tensor_type_t){0};
  TR_AUTO_ARENA arena = {0};
  return tr_arena_guard(&arena, find_type, &(type_query_t){graph, tensor, &arena, out_type});
}

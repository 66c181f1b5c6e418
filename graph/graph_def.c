#include "graph/graph_def.h"

#include "base/heap.h"
#include "graph/communication.h"
#include "graph/validate.h"

tr_str_t tr_tensor_name_split(const char *name, int32_t *out_port) {
  const char *colon = strrchr(name, ':');
  if (colon && tr_str_to_index(tr_str(colon + 1), out_port)) return (tr_str_t){name, (size_t)(colon - name)};
  *out_port = 0;
  return tr_str(name);
}

typedef struct {
  tr_graph_t *graph;
  const tr_index_t *old_names;
  tr_index_t new_names;
} importer_t;

static int32_t find(const importer_t *importer, tr_str_t name) {
  int32_t id = tr_index_get(&importer->new_names, name);
  return id < 0 ? tr_index_get(importer->old_names, name) : id;
}

static tr_status_t add_node(importer_t *importer, const Tensorflow__NodeDef *def, int32_t *out_input_count) {
  tr_graph_t *graph = importer->graph;
  TR_REQUIRE(*def->name && !strpbrk(def->name, ":^"), "'%s' is not a valid node name", def->name);
  tr_node_t *node = tr_graph_add(graph, def->name, def->op);
  TR_REQUIRE(tr_index_get(importer->old_names, tr_str(def->name)) < 0 &&
                 tr_index_add(&importer->new_names, graph->arena, tr_str(def->name), node->id) == node->id,
             "the graph has two nodes named '%s'", def->name);
  node->requested_device = def->device;
  node->attrs.items = def->attr;
  node->attrs.count = (int32_t)def->n_attr;
  TR_TRY(tr_node_fault(node, tr_node_resolve_global_transfer(graph, node)));
  return tr_node_fault(node, tr_node_infer_types(graph->arena, node, out_input_count));
}

static tr_status_t connect(importer_t *importer, const Tensorflow__NodeDef *def, tr_node_t *node, int32_t input_count) {
  for (size_t i = 0; i < def->n_input; i++) {
    bool is_control = def->input[i][0] == '^';
    tr_endpoint_t source;
    source.node = find(importer, tr_tensor_name_split(def->input[i] + is_control, &source.port));
    TR_REQUIRE(source.node >= 0, "its input '%s' is not in the graph", def->input[i]);
    if (is_control) {
      tr_node_add_control(importer->graph, node, source.node);
    } else {
      TR_REQUIRE(!node->controls.count, "its input '%s' comes after a control input", def->input[i]);
      tr_node_add_input(importer->graph, node, source);
    }
  }
  return tr_node_check_inputs(importer->graph, node, input_count);
}

tr_status_t tr_graph_import(tr_graph_t *graph, const tr_index_t *names, const Tensorflow__GraphDef *def) {
  if (!def) return TR_OK;
  TR_TRY(tr_heap_admit());
  int32_t first = graph->nodes.count;
  TR_REQUIRE(def->n_node <= (size_t)(TR_MAX_NODES - first), "the graph has more than the limit of %d nodes",
             TR_MAX_NODES);
  importer_t importer = {.graph = graph, .old_names = names};
  int32_t *input_counts = TR_ARENA_NEW(graph->arena, int32_t, def->n_node);
  for (size_t i = 0; i < def->n_node; i++) TR_TRY(add_node(&importer, def->node[i], &input_counts[i]));
  for (size_t i = 0; i < def->n_node; i++) {
    tr_node_t *node = tr_graph_node(graph, first + (int32_t)i);
    TR_TRY(tr_node_fault(node, connect(&importer, def->node[i], node, input_counts[i])));
  }
  return TR_OK;
}

void tr_graph_index_names(const tr_graph_t *graph, int32_t first, tr_index_t *names) {
  for (int32_t id = first; id < graph->nodes.count; id++) {
    tr_index_add(names, graph->arena, tr_str(tr_graph_node(graph, id)->name), id);
  }
}

void tr_graph_make_names_unique(tr_graph_t *graph) {
  tr_index_t names = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    while (tr_index_add(&names, graph->arena, tr_str(node->name), id) != id) {
      node->name = tr_arena_printf(graph->arena, "%s/_%d", node->name, id);
    }
  }
}

static char *input_name(const tr_graph_t *graph, tr_endpoint_t input) {
  const char *name = tr_graph_node(graph, input.node)->name;
  return input.port ? tr_arena_printf(graph->arena, "%s:%d", name, input.port) : (char *)name;
}

Tensorflow__NodeDef *tr_node_export(const tr_graph_t *graph, const tr_node_t *node, const char *device) {
  Tensorflow__NodeDef *def = tr_message_new(&tensorflow__node_def__descriptor, graph->arena);
  def->name = (char *)node->name;
  def->op = (char *)node->op_name;
  def->device = (char *)device;
  def->attr = node->attrs.items;
  def->n_attr = (size_t)node->attrs.count;
  def->input = TR_ARENA_NEW(graph->arena, char *, tr_node_source_count(node));
  for (int i = 0; i < node->inputs.count; i++) def->input[def->n_input++] = input_name(graph, node->inputs.items[i]);
  for (int i = 0; i < node->controls.count; i++) {
    def->input[def->n_input++] =
        tr_arena_printf(graph->arena, "^%s", tr_graph_node(graph, node->controls.items[i])->name);
  }
  return def;
}

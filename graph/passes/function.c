#include "graph/passes/function.h"

#include "graph/graph_def.h"
#include "graph/passes/lower.h"
#include "graph/passes/prune.h"
#include "graph/validate.h"

tr_status_t tr_graph_add_whole_call(tr_graph_t *graph, const Tensorflow__NameAttrList *function, int32_t *out_arg_count,
                                    int32_t *out_result_count) {
  const tr_node_t origin = {.name = function->name};
  tr_node_t *call;
  TR_TRY(tr_graph_add_call(graph, &origin, function, &call, out_arg_count));
  *out_result_count = call->output_count;
  call->is_whole_call = true;
  TR_PUSH(graph->arena, &graph->roots, call->id);
  for (int32_t i = 0; i < *out_arg_count; i++) {
    tr_node_t *arg = tr_graph_add_terminal(graph, &origin, "_Arg", tr_type_dtype(call->input_types[i]), i);
    tr_node_add_input(graph, call, tr_output(arg, 0));
  }
  TR_TRY(tr_node_check_inputs(graph, call, *out_arg_count));
  for (int32_t i = 0; i < call->output_count; i++) {
    tr_node_t *result = tr_graph_add_terminal(graph, &origin, "_Retval", tr_type_dtype(call->output_types[i]), i);
    tr_node_add_input(graph, result, tr_output(call, i));
    TR_PUSH(graph->arena, &graph->roots, result->id);
  }
  return TR_OK;
}

static tr_status_t finish_body(tr_graph_t *graph) {
  bool is_pruned;
  TR_TRY(tr_graph_lower(graph, &is_pruned));
  if (!is_pruned) TR_TRY(tr_graph_prune(graph));
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (tr_node_role(node) == TR_ROLE_SEND || tr_node_role(node) == TR_ROLE_RECV)
      return tr_node_fault(node, tr_error(TR_UNIMPLEMENTED, "it is in a function that is called at run time"));
  }
  return tr_graph_check_runnable(graph);
}

tr_status_t tr_graph_instantiate(tr_graph_t *graph, const Tensorflow__NameAttrList *function, int32_t *out_arg_count,
                                 int32_t *out_result_count) {
  TR_TRY(tr_graph_add_whole_call(graph, function, out_arg_count, out_result_count));
  return finish_body(graph);
}

tr_status_t tr_graph_import_body(tr_graph_t *graph, const Tensorflow__GraphDef *def, int32_t *out_result_count) {
  TR_TRY(tr_graph_import(graph, &(tr_index_t){0}, def));
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    if (tr_node_role(tr_graph_node(graph, id)) == TR_ROLE_RETVAL) TR_PUSH(graph->arena, &graph->roots, id);
  }
  *out_result_count = graph->roots.count;
  return finish_body(graph);
}

typedef struct {
  const tr_graph_t *graph;
  tr_index_t seen;
  TR_VECTOR(Tensorflow__FunctionDef *) functions;
  TR_VECTOR(Tensorflow__GradientDef *) gradients;
} search_t;

static void reach_name(search_t *search, const char *name) {
  tr_arena_t *arena = search->graph->arena;
  const tr_library_t *library = search->graph->library;
  for (const tr_op_t *op; name && (op = tr_library_find(library, name));) {
    if (tr_index_add(&search->seen, arena, tr_str(name), search->functions.count) < search->functions.count) return;
    TR_PUSH(arena, &search->functions, (Tensorflow__FunctionDef *)op->function);
    int32_t position = tr_index_get(&library->gradients_by_name, tr_str(name));
    if (position >= 0)
      TR_PUSH(arena, &search->gradients, (Tensorflow__GradientDef *)library->gradients.items[position]);
    name = tr_library_find_gradient(library, name);
  }
}

// It recurses no deeper than messages nest.
static void reach_attr(search_t *search, const tr_attr_t *value) {
  if (!value || (value->value_case != TR_ATTR_KIND(FUNC) && value->value_case != TR_ATTR_KIND(LIST))) return;
  bool is_list = value->value_case == TR_ATTR_KIND(LIST);
  for (size_t i = 0; i < (is_list ? value->list->n_func : 1); i++) {
    const Tensorflow__NameAttrList *function = is_list ? value->list->func[i] : value->func;
    reach_name(search, function->name);
    for (size_t j = 0; j < function->n_attr; j++) reach_attr(search, function->attr[j]->value);
  }
}

static void reach_nodes(search_t *search, Tensorflow__NodeDef *const *nodes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    reach_name(search, nodes[i]->op);
    for (size_t j = 0; j < nodes[i]->n_attr; j++) reach_attr(search, nodes[i]->attr[j]->value);
  }
}

void tr_graph_attach_library(const tr_graph_t *graph, Tensorflow__GraphDef *def) {
  if (!graph->library || (!graph->library->functions.count && !graph->library->find_more)) return;
  search_t search = {.graph = graph};
  reach_nodes(&search, def->node, def->n_node);
  for (int32_t i = 0; i < search.functions.count; i++) {
    const Tensorflow__FunctionDef *function = search.functions.items[i];
    reach_nodes(&search, function->node_def, function->n_node_def);
    for (size_t j = 0; j < function->signature->n_attr; j++)
      reach_attr(&search, function->signature->attr[j]->default_value);
  }
  if (!search.functions.count) return;
  def->library = tr_message_new(&tensorflow__function_def_library__descriptor, graph->arena);
  def->library->function = search.functions.items;
  def->library->n_function = (size_t)search.functions.count;
  def->library->gradient = search.gradients.items;
  def->library->n_gradient = (size_t)search.gradients.count;
}

// Adds nodes to a graph. Each is checked at once, so that a mistake is reported by the call that made it.
#include "api/array.h"
#include "api/graph.h"
#include "api/nodes.h"
#include "graph/cluster.h"
#include "graph/graph_def.h"
#include "graph/model/node_defs.h"

typedef struct {
  tryst_graph_t *graph;
  const char *name;
  const char *device;
  const char *op;
  tryst_list_t inputs;
  tryst_list_t attrs;
  const tryst_array_t *constant;  // If set, the node is a Const of this value, without inputs or other attrs.
} addition_t;

// The master wants control inputs last.
static tr_status_t read_inputs(const addition_t *addition, char **out_inputs, tr_dtype_t *out_dtypes,
                               int32_t *out_data_count) {
  tryst_graph_t *graph = addition->graph;
  size_t control_start = tr_list_length(addition->inputs);
  for (tryst_list_t input = addition->inputs; input && *input; input++) {
    if (**input == '^') {
      TR_TRY(tr_model_find_node(&graph->model, *input, &(Tensorflow__NodeDef *){0}, &(int32_t){0}));
      out_inputs[--control_start] = tr_arena_strdup(&graph->model.arena, tr_str(*input));
      continue;
    }
    const char *tensor;
    tr_tensor_type_t type;
    TR_TRY(tr_graph_resolve_output(graph, *input, &tensor));
    TR_TRY(tr_model_tensor_type(&graph->model, tensor, &type));
    out_inputs[*out_data_count] = tr_arena_strdup(&graph->model.arena, tr_str(tensor));
    out_dtypes[(*out_data_count)++] = type.dtype;
  }
  return TR_OK;
}

static tr_status_t describe(const addition_t *addition, Tensorflow__NodeDef **out_def) {
  tr_arena_t *arena = &addition->graph->model.arena;
  if (addition->constant) {
    Tensorflow__TensorProto *value;
    TR_TRY(tr_tensor_copy_to_proto(&addition->constant->tensor, arena, &value));
    *out_def = tr_constant_def(arena, "", value, "");
    return TR_OK;
  }
  const tr_op_t *op = tr_model_find_op(&addition->graph->model, addition->op);
  if (!op) return tr_error(TR_NOT_FOUND, "there is no op or function of that name");
  size_t input_count = tr_list_length(addition->inputs);
  char **inputs = TR_ARENA_NEW(arena, char *, input_count);
  tr_dtype_t *dtypes = TR_ARENA_NEW(arena, tr_dtype_t, input_count);
  int32_t data_count = 0;
  tr_node_t node;
  TR_TRY(read_inputs(addition, inputs, dtypes, &data_count));
  TR_TRY(tr_node_describe(arena, op, addition->attrs, dtypes, data_count, &node));
  *out_def = tr_node_export(&(tr_graph_t){.arena = arena}, &node, "");
  (*out_def)->input = inputs;
  (*out_def)->n_input = input_count;
  return TR_OK;
}

static tr_status_t add_node(void *context) {
  const addition_t *addition = context;
  tryst_graph_t *graph = addition->graph;
  const char *device = addition->device ? addition->device : "";
  TR_REQUIRE(*addition->name && !strpbrk(addition->name, ":^"), "a name cannot be empty, or have a ':' or a '^'");
  if (tr_index_get(&graph->model.names, tr_str(addition->name)) >= 0)
    return tr_error(TR_ALREADY_EXISTS, "the graph has a node of that name");
  TR_REQUIRE(graph->model.def->n_node < TR_MAX_NODES, "the graph has reached the limit of %d nodes", TR_MAX_NODES);
  TR_TRY(tr_device_spec_parse(device, &(tr_device_spec_t){0}));
  Tensorflow__NodeDef *def;
  TR_TRY(describe(addition, &def));
  def->name = tr_arena_strdup(&graph->model.arena, tr_str(addition->name));
  def->device = tr_arena_strdup(&graph->model.arena, tr_str(device));
  tr_model_append(&graph->model, def);
  return TR_OK;
}

static tr_status_t add(addition_t addition) {
  tr_status_t status = tr_arena_guard(&addition.graph->model.arena, add_node, &addition);
  return tr_status_annotate(status, "node '%s' (%s)", addition.name, addition.op);
}

tryst_status_t tryst_graph_add(tryst_graph_t *graph, const char *name, const char *op, tryst_list_t inputs,
                               tryst_list_t attrs, const char *device) {
  return add((addition_t){graph, name, device, op, inputs, attrs, NULL});
}

tryst_status_t tryst_graph_add_constant(tryst_graph_t *graph, const char *name, const tryst_array_t *value,
                                        const char *device) {
  return add((addition_t){graph, name, device, "Const", .constant = value});
}

#include "api/describe.h"
#include "graph/graph_def.h"
#include "graph/passes/composites.h"
#include "graph/passes/function.h"
#include "graph/validate.h"

typedef Tryst__V1__GraphSurvey__Tensor entry_t;
typedef TR_VECTOR(entry_t *) entries_t;

typedef struct {
  const tr_model_t *model;
  tr_arena_t *arena;
  tr_index_t device_positions;
  TR_VECTOR(Tryst__V1__GraphSurvey__Device *) devices;
  tr_index_t missing_positions;
  TR_VECTOR(Tryst__V1__GraphSurvey__MissingOp *) missing;
} surveyor_t;

static char *shape_text(tr_arena_t *arena, const Tensorflow__TensorShapeProto *shape) {
  if (!shape || shape->unknown_rank || shape->n_dim > TR_MAX_RANK) return "";
  int64_t dims[TR_MAX_RANK];
  for (size_t i = 0; i < shape->n_dim; i++) dims[i] = shape->dim[i]->size;
  return tr_arena_strdup(arena, tr_str(TR_SHAPE_TEXT(((tr_shape_t){(int)shape->n_dim, dims}))));
}

static entry_t *describe_port(const surveyor_t *surveyor, const tr_tensor_info_t *port) {
  entry_t *entry = tr_message_new(&tryst__v1__graph_survey__tensor__descriptor, surveyor->arena);
  entry->name = (char *)port->name;
  entry->tensor = (char *)port->tensor;
  if (port->dtype) entry->dtype = (char *)tr_dtype_name(port->dtype);
  entry->shape = shape_text(surveyor->arena, port->shape);
  entry->has_default = port->has_default;
  Tensorflow__NodeDef *def = NULL;
  tr_status_free(tr_model_find_node(surveyor->model, port->tensor, &def, &(int32_t){0}));
  if (def) entry->op = def->op;
  return entry;
}

static entry_t **describe_ports(const surveyor_t *surveyor, const tr_tensor_infos_t *ports, size_t *out_count) {
  entry_t **entries = TR_ARENA_NEW(surveyor->arena, entry_t *, ports->count);
  for (int i = 0; i < ports->count; i++) entries[i] = describe_port(surveyor, &ports->items[i]);
  *out_count = (size_t)ports->count;
  return entries;
}

static void list_signatures(const surveyor_t *surveyor, Tryst__V1__GraphSurvey *survey) {
  const tr_model_t *model = surveyor->model;
  survey->signatures = TR_ARENA_NEW(surveyor->arena, Tryst__V1__GraphSurvey__Signature *, model->signatures.count);
  for (int i = 0; i < model->signatures.count; i++) {
    const tr_model_signature_t *signature = &model->signatures.items[i];
    Tryst__V1__GraphSurvey__Signature *entry = survey->signatures[survey->n_signatures++] =
        tr_message_new(&tryst__v1__graph_survey__signature__descriptor, surveyor->arena);
    entry->name = (char *)signature->name;
    entry->is_chosen = signature->name == model->signature.name;
    entry->inputs = describe_ports(surveyor, &signature->inputs, &entry->n_inputs);
    entry->outputs = describe_ports(surveyor, &signature->outputs, &entry->n_outputs);
  }
}

// A node that does not fit its op has no type here, and is listed among the missing ops.
static entry_t *describe_node(const surveyor_t *surveyor, const Tensorflow__NodeDef *def) {
  tr_tensor_type_t type;
  tr_status_free(tr_model_tensor_type(surveyor->model, def->name, &type));
  const tr_attr_list_t *recorded =
      tr_attr_list(&(tr_node_t){.attrs = {def->attr, (int32_t)def->n_attr}}, "_output_shapes");
  if (!type.shape && recorded->n_shape) type.shape = recorded->shape[0];
  return describe_port(surveyor, &(tr_tensor_info_t){def->name, def->name, type.dtype, type.shape,
                                                     strcmp(def->op, "PlaceholderWithDefault") == 0});
}

static void list_ends(const surveyor_t *surveyor, Tryst__V1__GraphSurvey *survey) {
  const Tensorflow__GraphDef *def = surveyor->model->def;
  bool *is_used = TR_ARENA_NEW(surveyor->arena, bool, def->n_node);
  for (size_t i = 0; i < def->n_node; i++) {
    for (size_t j = 0; j < def->node[i]->n_input; j++) {
      const char *input = def->node[i]->input[j];
      int32_t source =
          tr_index_get(&surveyor->model->names, tr_tensor_name_split(input + (*input == '^'), &(int32_t){0}));
      if (source >= 0) is_used[source] = true;
    }
  }
  entries_t inputs = {0};
  entries_t outputs = {0};
  for (size_t i = 0; i < def->n_node; i++) {
    if (tr_is_setup_node(def->node[i])) continue;
    survey->nodes++;
    tr_str_t op = tr_str(def->node[i]->op);
    entries_t *list = tr_str_consume(&op, "Placeholder") ? &inputs : &outputs;
    if (list == &inputs || !is_used[i]) TR_PUSH(surveyor->arena, list, describe_node(surveyor, def->node[i]));
  }
  survey->inputs = inputs.items;
  survey->n_inputs = (size_t)inputs.count;
  survey->outputs = outputs.items;
  survey->n_outputs = (size_t)outputs.count;
}

static void count_device(surveyor_t *surveyor, char *name) {
  int32_t position = tr_index_add(&surveyor->device_positions, surveyor->arena, tr_str(name), surveyor->devices.count);
  if (position == surveyor->devices.count) {
    TR_PUSH(surveyor->arena, &surveyor->devices,
            tr_message_new(&tryst__v1__graph_survey__device__descriptor, surveyor->arena));
    surveyor->devices.items[position]->name = name;
  }
  surveyor->devices.items[position]->nodes++;
}

// The attrs of a node in a generic function are known only once it is called.
static bool is_generic(const Tensorflow__NodeDef *def) {
  for (size_t i = 0; i < def->n_attr; i++) {
    if (def->attr[i]->value && def->attr[i]->value->value_case == TR_ATTR_KIND(PLACEHOLDER)) return true;
  }
  return false;
}

// NULL if the node can run, and empty if its op is unknown.
static char *find_obstacle(const surveyor_t *surveyor, const Tensorflow__NodeDef *def) {
  if (!tr_model_find_op(surveyor->model, def->op)) return "";
  if (is_generic(def)) return NULL;
  tr_node_t node;
  tr_status_t status = tr_model_view_node(surveyor->model, def, surveyor->arena, &node);
  if (!status && !tr_node_calls_function(&node) && !tr_node_is_composite(&node))
    status = tr_graph_check_runnable(&(tr_graph_t){.nodes = {&(tr_node_t *){&node}, 1}});
  tr_str_t message = tr_str(tr_status_message(status));
  char *reason = status ? tr_arena_strdup(surveyor->arena, tr_str_split(&message, '\n')) : NULL;
  tr_status_free(status);
  return reason;
}

static void check_nodes(surveyor_t *surveyor, Tensorflow__NodeDef *const *nodes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tr_is_setup_node(nodes[i])) continue;
    count_device(surveyor, nodes[i]->device);
    char *reason = find_obstacle(surveyor, nodes[i]);
    if (!reason) continue;
    int32_t position =
        tr_index_add(&surveyor->missing_positions, surveyor->arena, tr_str(nodes[i]->op), surveyor->missing.count);
    if (position == surveyor->missing.count) {
      Tryst__V1__GraphSurvey__MissingOp *entry =
          tr_message_new(&tryst__v1__graph_survey__missing_op__descriptor, surveyor->arena);
      entry->op = nodes[i]->op;
      entry->first_node = nodes[i]->name;
      entry->reason = reason;
      TR_PUSH(surveyor->arena, &surveyor->missing, entry);
    }
    surveyor->missing.items[position]->nodes++;
  }
}

void tr_graph_survey(const tr_model_t *model, tr_arena_t *arena, Tryst__V1__GraphSurvey *out_survey) {
  surveyor_t surveyor = {.model = model, .arena = arena};
  tryst__v1__graph_survey__init(out_survey);
  out_survey->format = (char *)tr_model_format_name(model->format);
  out_survey->tags = (char **)model->tags.items;
  out_survey->n_tags = (size_t)model->tags.count;
  out_survey->functions = model->library.functions.count;
  list_signatures(&surveyor, out_survey);
  list_ends(&surveyor, out_survey);
  check_nodes(&surveyor, model->def->node, model->def->n_node);
  // A model keeps functions that nothing calls, such as the GPU's form of a layer.
  Tensorflow__GraphDef used = {.node = model->def->node, .n_node = model->def->n_node};
  tr_graph_attach_library(&(tr_graph_t){.arena = arena, .ops = model->ops, .library = &model->library}, &used);
  for (size_t i = 0; used.library && i < used.library->n_function; i++)
    check_nodes(&surveyor, used.library->function[i]->node_def, used.library->function[i]->n_node_def);
  out_survey->devices = surveyor.devices.items;
  out_survey->n_devices = (size_t)surveyor.devices.count;
  out_survey->missing_ops = surveyor.missing.items;
  out_survey->n_missing_ops = (size_t)surveyor.missing.count;
}

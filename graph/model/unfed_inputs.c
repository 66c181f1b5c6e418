#include "graph/model/unfed_inputs.h"

#include "graph/graph_def.h"

typedef struct {
  const tr_model_t *model;
  const tr_signature_t *step;
  tr_arena_t *arena;
  tr_names_t *inputs;
  tr_index_t feeds;     // The keys are tr_endpoint_t.
  bool *is_needed;      // By the node's position.
  tr_ints_t unvisited;  // Needed nodes whose inputs have not been followed yet.
} search_t;

// The node is negative if the graph lacks it.
static tr_endpoint_t find_tensor(const search_t *search, const char *name) {
  tr_endpoint_t tensor;
  tensor.node = tr_index_get(&search->model->names, tr_tensor_name_split(name + (*name == '^'), &tensor.port));
  return tensor;
}

static bool is_fed(const search_t *search, tr_endpoint_t tensor) {
  return tr_index_get(&search->feeds, TR_KEY_OF(tensor)) >= 0;
}

// A feed replaces a tensor, but not a node that is a target or a control input.
static void require(search_t *search, const char *name, bool is_whole_node) {
  tr_endpoint_t tensor = find_tensor(search, name);
  if (tensor.node < 0 || search->is_needed[tensor.node] || (!is_whole_node && is_fed(search, tensor))) return;
  search->is_needed[tensor.node] = true;
  TR_PUSH(search->arena, &search->unvisited, tensor.node);
}

static void mark_needed_nodes(search_t *search) {
  const tr_signature_t *step = search->step;
  search->is_needed = TR_ARENA_NEW(search->arena, bool, search->model->def->n_node);
  for (int32_t i = 0; i < step->fetches.count; i++) require(search, step->fetches.items[i], false);
  for (int32_t i = 0; i < step->targets.count; i++) require(search, step->targets.items[i], true);
  while (search->unvisited.count) {
    const Tensorflow__NodeDef *node = search->model->def->node[search->unvisited.items[--search->unvisited.count]];
    for (size_t i = 0; i < node->n_input; i++) require(search, node->input[i], *node->input[i] == '^');
  }
}

static bool needs_feed(const Tensorflow__NodeDef *node) {
  return strcmp(node->op, "Placeholder") == 0 || strcmp(node->op, "PlaceholderV2") == 0;
}

static tr_status_t find_unfed_inputs(void *context) {
  search_t *search = context;
  for (int32_t i = 0; i < search->step->feeds.count; i++) {
    tr_endpoint_t feed = find_tensor(search, search->step->feeds.items[i]);
    tr_index_add_copy(&search->feeds, search->arena, TR_KEY_OF(feed), i);
  }
  const tr_tensor_infos_t *inputs = &search->model->signature.inputs;
  TR_VECTOR(const char *) names = {0};
  for (int32_t i = 0; i < inputs->count; i++) {
    tr_endpoint_t tensor = find_tensor(search, inputs->items[i].tensor);
    if (tensor.node < 0 || !needs_feed(search->model->def->node[tensor.node]) || is_fed(search, tensor)) continue;
    if (!search->is_needed) mark_needed_nodes(search);  // Most steps feed every input, and skip this walk.
    if (search->is_needed[tensor.node]) TR_PUSH(search->arena, &names, inputs->items[i].name);
  }
  *search->inputs = (tr_names_t){names.items, names.count};
  return TR_OK;
}

tr_status_t tr_model_find_unfed_inputs(const tr_model_t *model, const tr_signature_t *step, tr_arena_t *arena,
                                       tr_names_t *out_inputs) {
  *out_inputs = (tr_names_t){0};
  if (!model->signature.inputs.count) return TR_OK;
  search_t search = {.model = model, .step = step, .arena = arena, .inputs = out_inputs};
  return tr_arena_guard(arena, find_unfed_inputs, &search);
}

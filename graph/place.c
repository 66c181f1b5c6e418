#include "graph/place.h"

#include "graph/validate.h"

// Nodes that must share a task, as a disjoint-set forest. Only a root's other fields count.
typedef struct {
  int32_t parent;
  int32_t task;       // Once it is fixed or chosen.
  int32_t requester;  // A node whose request is in `spec`, for messages.
  bool makes_resource;
  bool is_joined;
  bool has_dataset;  // Of the node itself.
  const tr_device_spec_t *spec;
} group_t;

typedef struct {
  tr_graph_t *graph;
  const tr_placement_t *placement;
  tr_arena_t *arena;
  group_t *groups;
  tr_index_t spec_index;
  TR_VECTOR(const tr_device_spec_t *) specs;
} placer_t;

static group_t *group_of(const placer_t *placer, int32_t id) {
  group_t *groups = placer->groups;
  for (; groups[id].parent != id; id = groups[id].parent) groups[id].parent = groups[groups[id].parent].parent;
  return &groups[id];
}

static bool is_handle(tr_type_t type) { return tr_type_is_ref(type) || type == TR_RESOURCE; }

static bool has_handle(const tr_type_t *types, int32_t count) {
  for (int32_t i = 0; i < count; i++) {
    if (is_handle(types[i])) return true;
  }
  return false;
}

static bool makes_resource(const tr_node_t *node) {
  return tr_node_role(node) == TR_ROLE_KERNEL && has_handle(node->output_types, node->output_count) &&
         !has_handle(node->input_types, node->inputs.count);
}

static tr_status_t parse_spec(placer_t *placer, const char *device, const tr_device_spec_t **out_spec) {
  int32_t position = tr_index_add(&placer->spec_index, placer->arena, tr_str(device), placer->specs.count);
  if (position == placer->specs.count) {
    tr_device_spec_t *spec = TR_ARENA_NEW(placer->arena, tr_device_spec_t, 1);
    TR_TRY(tr_device_spec_parse(device, spec));
    TR_PUSH(placer->arena, &placer->specs, spec);
  }
  *out_spec = placer->specs.items[position];
  return TR_OK;
}

static tr_status_t start_group(placer_t *placer, const tr_node_t *node) {
  group_t *group = &placer->groups[node->id];
  *group =
      (group_t){.parent = node->id, .task = TR_UNPLACED, .requester = node->id, .makes_resource = makes_resource(node)};
  if (!group->makes_resource || node->task == TR_UNPLACED || *node->requested_device) {
    return parse_spec(placer, node->requested_device, &group->spec);
  }
  group->task = node->task;
  return parse_spec(placer, placer->placement->cluster->tasks.items[node->task].device, &group->spec);
}

// Where the two ask for different devices, `winner` prevails if `may_overrule`.
static tr_status_t join(placer_t *placer, group_t *winner, group_t *other, bool may_overrule) {
  if (winner == other) return TR_OK;
  if (other->task != TR_UNPLACED && winner->task == TR_UNPLACED) return join(placer, other, winner, may_overrule);
  tr_device_spec_t merged = *winner->spec;
  if (winner->spec != other->spec && tr_device_spec_merge(&merged, other->spec)) {
    winner->spec = tr_arena_copy(placer->arena, &merged, sizeof merged);
    if (!*tr_graph_node(placer->graph, winner->requester)->requested_device) winner->requester = other->requester;
  } else if (winner->spec != other->spec && !may_overrule && !placer->placement->is_soft) {
    const tr_node_t *a = tr_graph_node(placer->graph, winner->requester);
    const tr_node_t *b = tr_graph_node(placer->graph, other->requester);
    return tr_invalid("Cannot colocate nodes '%s' and '%s': they ask for devices '%s' and '%s'", a->name, b->name,
                      a->requested_device, b->requested_device);
  }
  winner->makes_resource |= other->makes_resource;
  winner->is_joined = true;
  other->parent = winner->parent;
  return TR_OK;
}

static tr_status_t join_classes(placer_t *placer) {
  const tr_graph_t *graph = placer->graph;
  tr_index_t classes = {0};  // From the name in "loc:@name" to the first node that has it.
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_attr_list_t *list = tr_attr_list(tr_graph_node(graph, id), "_class");
    for (size_t i = 0; i < list->n_s; i++) {
      tr_str_t name = tr_str_of_bytes(list->s[i]);
      if (!tr_str_consume(&name, "loc:@")) continue;
      TR_TRY(
          join(placer, group_of(placer, tr_index_add(&classes, placer->arena, name, id)), group_of(placer, id), false));
    }
  }
  for (int32_t id = 0; classes.count && id < graph->nodes.count; id++) {
    int32_t follower = tr_index_get(&classes, tr_str(tr_graph_node(graph, id)->name));
    if (follower >= 0) TR_TRY(join(placer, group_of(placer, id), group_of(placer, follower), false));
  }
  return TR_OK;
}

// A dataset cannot leave its task, so it is treated as a handle, also where it is only passed on.
static void find_datasets(placer_t *placer) {
  for (int32_t id = 0; id < placer->graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(placer->graph, id);
    if (!node->op || !node->output_count || node->output_types[0] != TR_VARIANT) continue;
    tr_role_t role = tr_node_role(node);
    bool *has_dataset = &placer->groups[id].has_dataset;
    *has_dataset = role == TR_ROLE_KERNEL && strstr(node->op_name, "Dataset");
    for (int i = 0; role >= TR_ROLE_IDENTITY && role <= TR_ROLE_NEXT_ITERATION && i < node->inputs.count; i++)
      *has_dataset |= placer->groups[node->inputs.items[i].node].has_dataset;
  }
}

// A call is left out: the nodes of its body go to their resources once it is inlined.
static tr_status_t join_resource_inputs(placer_t *placer, const tr_node_t *node) {
  if (!node->op || tr_node_calls_function(node) || tr_node_role(node) == TR_ROLE_RETVAL) return TR_OK;
  for (int i = 0; i < node->inputs.count; i++) {
    bool is_dataset = node->input_types[i] == TR_VARIANT && placer->groups[node->inputs.items[i].node].has_dataset;
    if (!(is_dataset || is_handle(node->input_types[i])) ||
        tr_node_calls_function(tr_graph_input_node(placer->graph, node, i)))
      continue;
    group_t *source = group_of(placer, node->inputs.items[i].node);
    group_t *consumer = group_of(placer, node->id);
    bool both_make = source->makes_resource && consumer->makes_resource;
    TR_TRY(consumer->makes_resource ? join(placer, consumer, source, !both_make)
                                    : join(placer, source, consumer, true));
  }
  return TR_OK;
}

static bool admits(const placer_t *placer, const tr_device_spec_t *spec, int32_t task) {
  const tr_placement_t *placement = placer->placement;
  return task >= 0 && placement->is_visible[task] &&
         tr_device_spec_matches_task(spec, &placement->cluster->tasks.items[task]);
}

static tr_status_t choose(placer_t *placer, const tr_node_t *node, int32_t preferred) {
  group_t *group = group_of(placer, node->id);
  if (group->task != TR_UNPLACED) return TR_OK;
  const tr_placement_t *placement = placer->placement;
  int32_t task = preferred;
  if (!admits(placer, group->spec, task)) task = node->task;
  if (!admits(placer, group->spec, task)) task = placement->default_task;
  for (int32_t i = 0; !admits(placer, group->spec, task) && i < placement->cluster->tasks.count; i++) task = i;
  bool is_met = admits(placer, group->spec, task);
  if (placement->is_soft || (is_met && tr_device_spec_matches_cpu(group->spec))) {
    group->task = is_met ? task : placement->default_task;
    return TR_OK;
  }
  const tr_node_t *requester = tr_graph_node(placer->graph, group->requester);
  return tr_node_blame(requester->name,
                       tr_invalid("Cannot assign a device for operation %s: it asks for '%s', but %s. Set "
                                  "allow_soft_placement to run it elsewhere.",
                                  requester->name, requester->requested_device,
                                  is_met ? "each task has only /device:CPU:0" : "the session has no such task"));
}

// A lone source of values, such as a constant, does best where it is used.
static bool follows_consumer(const placer_t *placer, const tr_node_t *node) {
  return node->task == TR_UNPLACED && !tr_node_source_count(node) && node->output_count == 1 &&
         !group_of(placer, node->id)->is_joined && !placer->groups[node->id].makes_resource;
}

static bool follows_input(const tr_node_t *node) {
  bool reads_only_shape = tr_node_is(node, "Shape") || tr_node_is(node, "Size") || tr_node_is(node, "Rank");
  return node->inputs.count && (node->follows_input || (reads_only_shape && node->task == TR_UNPLACED));
}

static tr_status_t choose_all(placer_t *placer) {
  const tr_graph_t *graph = placer->graph;
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (follows_consumer(placer, node)) continue;
    TR_TRY(
        choose(placer, node, follows_input(node) ? group_of(placer, node->inputs.items[0].node)->task : TR_UNPLACED));
    for (int i = 0; i < node->inputs.count; i++) {
      const tr_node_t *source = tr_graph_input_node(graph, node, i);
      if (follows_consumer(placer, source)) TR_TRY(choose(placer, source, group_of(placer, id)->task));
    }
  }
  for (int32_t id = 0; id < graph->nodes.count; id++) TR_TRY(choose(placer, tr_graph_node(graph, id), TR_UNPLACED));
  return TR_OK;
}

int32_t tr_choose_default_task(const tr_cluster_t *cluster, const bool *is_visible) {
  for (int pass = 0; pass < 2; pass++) {
    for (int32_t task = 0; task < cluster->tasks.count; task++) {
      const char *job = cluster->tasks.items[task].job;
      if (is_visible[task] && (pass || (strcmp(job, "ps") != 0 && strcmp(job, "evaluator") != 0))) return task;
    }
  }
  return -1;
}

tr_status_t tr_graph_place(tr_graph_t *graph, const tr_placement_t *placement, tr_arena_t *scratch) {
  placer_t placer = {.graph = graph,
                     .placement = placement,
                     .arena = scratch,
                     .groups = TR_ARENA_NEW(scratch, group_t, graph->nodes.count)};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    TR_TRY(tr_node_fault(tr_graph_node(graph, id), start_group(&placer, tr_graph_node(graph, id))));
  }
  TR_TRY(join_classes(&placer));
  find_datasets(&placer);
  for (int32_t id = 0; id < graph->nodes.count; id++) TR_TRY(join_resource_inputs(&placer, tr_graph_node(graph, id)));
  TR_TRY(choose_all(&placer));
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    node->task = group_of(&placer, id)->task;
    if (makes_resource(node)) node->requested_device = "";  // From now on it is fixed.
  }
  return TR_OK;
}

// A resource gets its task before any function is inlined, and never moves afterwards. But the body of a function may
// need a new resource to be on the same task as an existing one. Where that is possible, a copy of the graph is lowered
// and placed as a trial, and the new resource goes where the trial has put it.
#include "graph/passes/lower.h"
#include "graph/passes/place.h"

static int count_handles(const tr_type_t *types, int32_t count) {
  int handles = 0;
  for (int32_t i = 0; i < count; i++) handles += types[i] == TR_RESOURCE || types[i] == TR_VARIANT;
  return handles;
}

static bool could_move(const tr_node_t *node) {
  tr_device_spec_t spec = TR_ANY_DEVICE;
  tr_status_free(tr_device_spec_parse(node->requested_device, &spec));  // Placement has accepted it.
  return node->is_pinned && (spec.task < 0 || !tr_node_names_resource(node));
}

static bool needs_trial(const tr_graph_t *graph, int32_t first_new) {
  bool has_call = false;
  bool has_choice = false;
  bool has_two_tasks = false;
  int32_t task = TR_UNPLACED;
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    has_two_tasks |= node->is_pinned && task != TR_UNPLACED && task != node->task;
    if (node->is_pinned) task = node->task;
    if (id < first_new) continue;
    has_choice |= could_move(node);
    has_call |= tr_node_calls_function(node) && count_handles(node->input_types, node->inputs.count);
  }
  return has_call && has_choice && has_two_tasks;
}

// Returns a copy of each node, with the task that it gets once the new nodes that use resources are lowered. If
// that fails it returns NULL, and a step that needs the faulty nodes gets the error.
static tr_node_t **place_on_trial(const tr_graph_t *graph, int32_t first_new, const tr_placement_t *placement,
                                  tr_arena_t *scratch) {
  tr_graph_t trial = {.arena = scratch, .ops = graph->ops, .library = graph->library};
  tr_node_t **copies = TR_ARENA_NEW(scratch, tr_node_t *, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *copy = copies[id] = tr_graph_add_copy(&trial, tr_graph_node(graph, id));
    if (id >= first_new && could_move(copy)) {
      copy->is_pinned = false;
    } else {
      copy->requested_device = "";
    }
    if (id >= first_new && copy->op && count_handles(copy->input_types, copy->inputs.count))
      TR_PUSH(scratch, &trial.roots, id);
  }
  tr_status_t status = tr_graph_lower(&trial, &(bool){false});
  if (!status) status = tr_graph_place_lowered(&trial, placement);
  if (status) copies = NULL;
  tr_status_free(status);
  return copies;
}

tr_status_t tr_graph_place(tr_graph_t *graph, const tr_placement_t *placement, tr_arena_t *scratch) {
  int32_t first_new = graph->nodes.count;
  while (first_new && tr_graph_node(graph, first_new - 1)->task == TR_UNPLACED) first_new--;
  TR_TRY(tr_graph_place_as_written(graph, placement, scratch));
  tr_node_t **copies = needs_trial(graph, first_new) ? place_on_trial(graph, first_new, placement, scratch) : NULL;
  bool has_moved = false;
  for (int32_t id = first_new; copies && id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    bool moves = node->is_pinned && node->task != copies[id]->task;
    if (moves) node->task = copies[id]->task;
    has_moved |= moves;
  }
  return has_moved ? tr_graph_place_as_written(graph, placement, scratch) : TR_OK;
}

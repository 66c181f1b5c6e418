#include "graph/passes/checkpoints.h"

#include "graph/passes/prune.h"

enum { ASSIGNED_VALUE = 1, FIRST_SAVED_TENSOR = 3 };

static bool is_assignment(const tr_node_t *node) {
  return tr_node_is(node, "Assign") || tr_node_is(node, "AssignVariableOp");
}

static bool has_op(const tr_graph_t *graph, const char *op_name) {
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    if (tr_node_is(tr_graph_node(graph, id), op_name)) return true;
  }
  return false;
}

static bool has_prefix(const tr_node_t *node, const char *prefix) {
  return strncmp(node->op_name, prefix, strlen(prefix)) == 0;
}

// An update may wait for a save to let go of what it holds. So nothing may be held early for a save whose own step has
// an update, since the save could be waiting for that.
static bool may_update_state(const tr_graph_t *graph) {
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (has_prefix(node, "LookupTableExport")) continue;
    bool takes_reference = node->inputs.count && tr_type_is_ref(node->input_types[0]);
    if (takes_reference || tr_node_calls_function(node) || has_prefix(node, "Assign") || has_prefix(node, "Resource") ||
        has_prefix(node, "LookupTable"))
      return true;
  }
  return false;
}

// Returns a zeroed number for each output of each node.
static int64_t **new_output_table(const tr_graph_t *graph) {
  int64_t **table = TR_ARENA_NEW(graph->arena, int64_t *, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++)
    table[id] = TR_ARENA_NEW(graph->arena, int64_t, tr_graph_node(graph, id)->output_count + 1);
  return table;
}

// ---- On one task ----

// The kinds of consumers that an output has.
enum { NEEDS_ELEMENTS = 1, ASSIGNS = 2, SENDS_IN_PIECES = 4, SAVES = 8, IMPORTS = 16 };

static bool is_in_pieces(const tr_node_t *node, tr_role_t role) {
  return tr_node_role(node) == role && tr_node_attr(node, TR_IN_PIECES_ATTR);
}

static int64_t use_of_input(const tr_node_t *node, int index, const int64_t *uses_of_outputs) {
  if (tr_node_is(node, "Identity")) return uses_of_outputs[0];
  if (node->takes_deferred || (is_assignment(node) && index == ASSIGNED_VALUE)) return ASSIGNS;
  if (has_prefix(node, "LookupTableImport") && index > 0) return IMPORTS;
  if (tr_node_is(node, "SaveV2") && index >= FIRST_SAVED_TENSOR) return SAVES;
  return is_in_pieces(node, TR_ROLE_SEND) ? SENDS_IN_PIECES : NEEDS_ELEMENTS;
}

// A tensor that is read in order can have only one such reader.
static void add_use(int64_t *uses, int64_t use) {
  bool is_second_reader = *uses && use && (*uses | use) & (SAVES | SENDS_IN_PIECES);
  *uses |= is_second_reader ? NEEDS_ELEMENTS : use;
}

static tr_deferral_t deferral_of_restore(int64_t uses) {
  if (uses & (NEEDS_ELEMENTS | SAVES)) return TR_DEFER_NEVER;
  return uses & SENDS_IN_PIECES ? TR_DEFER_ALWAYS : TR_DEFER_IF_USEFUL;
}

// A table's strings are exported whole, so any node can take them.
static bool only_saves(const tr_node_t *export, const int64_t *uses) {
  bool is_saved = false;
  for (int32_t i = 0; i < export->output_count; i++) {
    bool is_streamed = uses[i] == SAVES || uses[i] == SENDS_IN_PIECES;
    if (!is_streamed && !tr_dtype_in(export->output_types[i], TR_OBJECTS)) return false;
    is_saved |= is_streamed;
  }
  return is_saved;
}

// Overwrites the uses of the node's outputs with their deferrals.
static void set_deferrals(tr_graph_t *graph, tr_node_t *node, int64_t *uses, bool has_updates) {
  bool is_restore = tr_node_is(node, "RestoreV2");
  tr_deferral_t of_export = !is_restore && !has_updates && only_saves(node, uses) ? TR_DEFER_ALWAYS : TR_DEFER_NEVER;
  for (int32_t i = 0; i < node->output_count; i++) uses[i] = is_restore ? deferral_of_restore(uses[i]) : of_export;
  tr_attr_list_t *list = tr_node_new_attr(graph, node, TR_DEFERRALS_ATTR, TR_ATTR_KIND(LIST))->list;
  list->i = uses;
  list->n_i = (size_t)node->output_count;
}

static bool can_defer(const tr_node_t *node) {
  return tr_node_is(node, "RestoreV2") || has_prefix(node, "LookupTableExport");
}

tr_status_t tr_graph_mark_deferrals(tr_graph_t *graph) {
  bool has_sources = false;
  for (int32_t id = 0; id < graph->nodes.count && !has_sources; id++)
    has_sources = can_defer(tr_graph_node(graph, id)) || is_in_pieces(tr_graph_node(graph, id), TR_ROLE_RECV);
  if (!has_sources) return TR_OK;
  bool has_updates = may_update_state(graph);
  int64_t **uses = new_output_table(graph);
  for (int32_t id = graph->nodes.count - 1; id >= 0; id--) {
    tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < node->inputs.count; i++)
      add_use(&uses[node->inputs.items[i].node][node->inputs.items[i].port], use_of_input(node, i, uses[id]));
    if (can_defer(node)) set_deferrals(graph, node, uses[id], has_updates);
    TR_REQUIRE(!is_in_pieces(node, TR_ROLE_RECV) || uses[id][0] == ASSIGNS || uses[id][0] == SAVES,
               "the consumers of '%s' cannot read it in pieces", node->name);
  }
  return TR_OK;
}

// ---- Across tasks ----

typedef struct {
  tr_graph_t *graph;
  int32_t node_count;  // Before any were added.
  int64_t **reader_counts;
} streamer_t;

// Follows an input back through the Identity nodes that nothing else reads.
static tr_endpoint_t find_source(const streamer_t *streamer, tr_endpoint_t input) {
  while (tr_node_is(tr_graph_node(streamer->graph, input.node), "Identity") &&
         streamer->reader_counts[input.node][0] == 1)
    input = tr_graph_node(streamer->graph, input.node)->inputs.items[0];
  return input;
}

// Moves the Identity nodes before an input to the task of their source. Returns whether the value then crosses in
// pieces.
static bool stream_input(const streamer_t *streamer, tr_node_t *node, int index) {
  tr_graph_t *graph = streamer->graph;
  tr_endpoint_t *input = &node->inputs.items[index];
  tr_endpoint_t source = find_source(streamer, *input);
  const tr_node_t *origin = tr_graph_node(graph, source.node);
  tr_dtype_t dtype = tr_type_dtype(node->input_types[index]);
  if (tr_node_role(origin) == TR_ROLE_ARG || tr_dtype_in(dtype, TR_OBJECTS)) return false;
  for (tr_node_t *relay = tr_graph_node(graph, input->node); relay != origin;
       relay = tr_graph_input_node(graph, relay, 0))
    relay->task = origin->task;
  if (origin->task == node->task) return false;
  tr_node_t *last = tr_graph_add_typed(graph, origin, "in_pieces", "Identity", dtype, *input);
  tr_node_set_bool(graph, last, TR_IN_PIECES_ATTR, true);
  *input = tr_output(last, 0);
  return true;
}

static void stream_saves(const streamer_t *streamer) {
  for (int32_t id = 0; id < streamer->node_count; id++) {
    tr_node_t *node = tr_graph_node(streamer->graph, id);
    for (int i = FIRST_SAVED_TENSOR; i < node->inputs.count && tr_node_is(node, "SaveV2"); i++)
      stream_input(streamer, node, i);
  }
}

// Lists the assignments of restored values, apart from those whose inputs wait for another assignment.
static tr_ints_t find_restoring_assignments(const streamer_t *streamer) {
  tr_graph_t *graph = streamer->graph;
  bool *follows_assignment = TR_ARENA_NEW(graph->arena, bool, streamer->node_count);
  tr_ints_t found = {0};
  for (int32_t id = 0; id < streamer->node_count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < tr_node_source_count(node); i++)
      follows_assignment[id] |= follows_assignment[*tr_node_source(node, i)];
    if (!is_assignment(node)) continue;
    tr_endpoint_t source = find_source(streamer, node->inputs.items[ASSIGNED_VALUE]);
    if (tr_node_is(tr_graph_node(graph, source.node), "RestoreV2") && !follows_assignment[node->inputs.items[0].node] &&
        !follows_assignment[node->inputs.items[ASSIGNED_VALUE].node])
      TR_PUSH(graph->arena, &found, id);
    follows_assignment[id] = true;
  }
  return found;
}

// A failed step cuts off the pieces that are under way, which would leave a variable half restored. So none starts
// until all values have been verified and are known to suit their variables.
static void check_before_assigning(tr_graph_t *graph, tr_ints_t assignments) {
  const tr_node_t *first = tr_graph_node(graph, assignments.items[0]);
  tr_node_t *all_checked = tr_graph_add_no_op(graph, first, "all_checked");
  for (int32_t i = 0; i < assignments.count; i++) {
    tr_node_t *assignment = tr_graph_node(graph, assignments.items[i]);
    tr_node_t *check = tr_graph_add_copy(graph, assignment);
    check->name = tr_arena_printf(graph->arena, "%s/_check", assignment->name);
    check->controls.count = 0;
    tr_node_set_bool(graph, check, TR_ONLY_CHECKS_ATTR, true);
    tr_node_add_control(graph, all_checked, check->id);
    tr_node_add_control(graph, assignment, all_checked->id);
  }
}

static void stream_restores(const streamer_t *streamer) {
  tr_ints_t assignments = find_restoring_assignments(streamer);
  bool is_streamed = false;
  for (int32_t i = 0; i < assignments.count; i++)
    is_streamed |= stream_input(streamer, tr_graph_node(streamer->graph, assignments.items[i]), ASSIGNED_VALUE);
  if (is_streamed) check_before_assigning(streamer->graph, assignments);
}

// A sender waits until its pieces have been read. So their consumer must be sure to run, and to run once.
static bool has_control_flow(const tr_graph_t *graph) {
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_role_t role = tr_node_role(tr_graph_node(graph, id));
    if (role == TR_ROLE_SWITCH || role == TR_ROLE_ENTER || role == TR_ROLE_MERGE) return true;
  }
  return false;
}

tr_status_t tr_graph_stream_checkpoints(tr_graph_t *graph) {
  if ((!has_op(graph, "SaveV2") && !has_op(graph, "RestoreV2")) || has_control_flow(graph)) return TR_OK;
  streamer_t streamer = {graph, graph->nodes.count, new_output_table(graph)};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < node->inputs.count; i++)
      streamer.reader_counts[node->inputs.items[i].node][node->inputs.items[i].port]++;
  }
  if (may_update_state(graph)) {
    stream_restores(&streamer);
  } else {
    stream_saves(&streamer);
  }
  return tr_graph_prune(graph);
}

#include "services/jobs/state_usage.h"

#include "graph/communication.h"
#include "graph/graph_def.h"
#include "graph/passes/function.h"
#include "graph/passes/lower.h"
#include "graph/passes/place.h"
#include "rendezvous/global/transfer_ends.h"

static bool has_global_transfers(Tensorflow__NodeDef *const *nodes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tr_node_attr(&(tr_node_t){.attrs = {nodes[i]->attr, (int32_t)nodes[i]->n_attr}}, "_rendezvous")) return true;
    if (strncmp(nodes[i]->op, "_Global", strlen("_Global")) == 0) return true;
  }
  return false;
}

bool tr_graph_def_has_global_transfers(const Tensorflow__GraphDef *graph) {
  for (size_t i = 0; graph->library && i < graph->library->n_function; i++) {
    const Tensorflow__FunctionDef *function = graph->library->function[i];
    if (has_global_transfers(function->node_def, function->n_node_def)) return true;
  }
  return has_global_transfers(graph->node, graph->n_node);
}

typedef struct {
  tr_state_usage_t *usage;
  const tr_session_t *session;
  const tr_signature_t *signature;
  tr_job_phase_t phase;
  tr_arena_t scratch;
  tr_graph_t graph;  // Lowered and placed, as the prepared graph will be.
} analysis_t;

static tr_status_t note_home(analysis_t *analysis, const tr_node_t *node, int32_t task) {
  const tr_cluster_t *cluster = tr_session_placement(analysis->session)->cluster;
  TR_CLEANUP(tr_transfer_ends_deinit) tr_transfer_ends_t ends = {0};
  bool **is_home = &analysis->usage->is_home;
  if (!*is_home) *is_home = TR_ARENA_NEW(&analysis->usage->arena, bool, cluster->tasks.count);
  TR_TRY(tr_transfer_ends_init(&ends, node));
  int32_t home = tr_transfer_find_home(&ends, cluster, task);
  TR_REQUIRE(tr_session_placement(analysis->session)->is_visible[home],
             "'%s' has its home at %s, which the device filters hide", node->name, cluster->tasks.items[home].name);
  (*is_home)[home] = true;
  return TR_OK;
}

// Sets `*clause` unless it is set already.
static void blame(analysis_t *analysis, const char **clause, const tr_node_t *node, const char *phrase) {
  if (!*clause)
    *clause = tr_arena_printf(&analysis->usage->arena, "node '%s' (%s) %s", node->name, node->op_name, phrase);
}

// The init nodes run again before a restore. So what they leave is lost only if they cannot make the same again.
static void note_effect(analysis_t *analysis, const tr_node_t *node, tr_effect_t effect, bool takes_random_input) {
  tr_state_usage_t *usage = analysis->usage;
  bool is_step = analysis->phase == TR_PHASE_STEP;
  usage->is_used_by_steps[effect.kind] |= is_step;
  usage->is_used_by_fetch[effect.kind] |= analysis->phase == TR_PHASE_FETCH;
  usage->fills_queue |= effect.kind == TR_STATE_QUEUE && effect.changes && !effect.only_takes;
  if (effect.kind <= TR_STATE_VARIABLE || !effect.changes) return;
  bool fills_at_random = analysis->phase == TR_PHASE_INIT && effect.kind == TR_STATE_TABLE && takes_random_input;
  if (!is_step && !fills_at_random) return;
  blame(analysis, &usage->lost[effect.kind], node,
        fills_at_random ? "fills a table with unseeded random values" : tr_state_change_text(effect.kind));
  usage->loses_static_tables |= effect.kind == TR_STATE_TABLE && effect.replaces;
}

static void note_declaration(analysis_t *analysis, const tr_node_t *node, bool is_placed) {
  tr_state_usage_t *usage = analysis->usage;
  if (analysis->phase == TR_PHASE_FETCH) return;
  if (tr_node_is(node, "GeneratorDataset"))
    blame(analysis, &usage->unsaved[TR_STATE_ITERATOR], node, "runs a generator");
  tr_used_resources_add(&usage->resources, analysis->session, node, is_placed, &usage->arena);
}

static void note_random_node(analysis_t *analysis, const tr_node_t *node) {
  tr_state_usage_t *usage = analysis->usage;
  if (!usage->random_nodes)
    usage->random_nodes =
        TR_ARENA_NEW(&usage->arena, const char *, tr_cluster_view_count(tr_session_view(analysis->session)));
  if (!usage->random_nodes[node->task])
    usage->random_nodes[node->task] = tr_arena_strdup(&usage->arena, tr_str(node->name));
}

static bool is_transfer(tr_effect_t effect) { return effect.kind == TR_STATE_SENT || effect.kind == TR_STATE_RECEIVED; }

typedef struct {
  int32_t node;
  int32_t next;  // The next edge from the same node, or -1.
} edge_t;

// What is known of a node.
typedef struct {
  tr_effect_t effect;
  int32_t variable;    // The node that declares the variable which its outputs refer to, or -1.
  int32_t first_edge;  // The first of the edges along which its values go, or -1.
  bool is_random;      // Its results, or a variable's value, may differ from one attempt to the next.
  bool is_anonymous;   // The resources among its outputs are made anew by each step.
} node_info_t;

// Whether it has resource inputs, and all of them are anonymous. A loop's back edge counts for nothing.
static bool takes_only_anonymous(const tr_graph_t *graph, const tr_node_t *node, const node_info_t *infos) {
  bool has_resource = false;
  for (int i = 0; i < node->inputs.count; i++) {
    tr_endpoint_t input = node->inputs.items[i];
    if (tr_is_back_edge(tr_graph_node(graph, input.node), node) || tr_graph_type(graph, input) != TR_RESOURCE) continue;
    if (!infos[input.node].is_anonymous) return false;
    has_resource = true;
  }
  return has_resource;
}

static int32_t variable_of_first_input(const tr_node_t *node, const node_info_t *infos) {
  return node->inputs.count && node->inputs.items[0].node < node->id ? infos[node->inputs.items[0].node].variable : -1;
}

static node_info_t describe_node(const tr_graph_t *graph, const tr_node_t *node, const node_info_t *infos) {
  node_info_t info = {tr_node_effect(node), .variable = -1, .first_edge = -1};
  if (tr_node_role(node) == TR_ROLE_KERNEL) {
    if (tr_op_declares_variable(node->op_name)) info.variable = node->id;
    info.is_anonymous =
        strncmp(node->op_name, "Anonymous", strlen("Anonymous")) == 0 || tr_node_wants_new_resource(node);
  } else {
    info.variable = variable_of_first_input(node, infos);
    info.is_anonymous = takes_only_anonymous(graph, node, infos);
  }
  return info;
}

// Values go from a node to those that read it, and from an update to its variable.
static const edge_t *find_edges(const tr_graph_t *graph, node_info_t *infos) {
  TR_VECTOR(edge_t) edges = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < node->inputs.count; i++) {
      node_info_t *source = &infos[node->inputs.items[i].node];
      TR_PUSH(graph->arena, &edges, (edge_t){id, source->first_edge});
      source->first_edge = edges.count - 1;
    }
    int32_t variable = variable_of_first_input(node, infos);
    if (variable < 0 || infos[id].effect.kind != TR_STATE_VARIABLE || !infos[id].effect.changes) continue;
    TR_PUSH(graph->arena, &edges, (edge_t){variable, infos[id].first_edge});
    infos[id].first_edge = edges.count - 1;
  }
  return edges.items;
}

// Follows unseeded random values round loops, and through variables into later init nodes.
static void propagate_randomness(analysis_t *analysis, node_info_t *infos) {
  const tr_graph_t *graph = &analysis->graph;
  tr_state_usage_t *usage = analysis->usage;
  const edge_t *edges = find_edges(graph, infos);
  tr_ints_t reached = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_str_t name = tr_str(tr_graph_node(graph, id)->name);
    if (infos[id].effect.is_random || tr_index_get(&usage->random_variables, name) >= 0)
      TR_PUSH(graph->arena, &reached, id);
  }
  while (reached.count) {
    int32_t id = reached.items[--reached.count];
    if (infos[id].is_random) continue;
    infos[id].is_random = true;
    if (infos[id].variable == id)
      tr_index_add_copy(&usage->random_variables, &usage->arena, tr_str(tr_graph_node(graph, id)->name), 0);
    for (int32_t edge = infos[id].first_edge; edge >= 0; edge = edges[edge].next)
      TR_PUSH(graph->arena, &reached, edges[edge].node);
  }
}

static tr_status_t analyze_nodes(analysis_t *analysis) {
  const tr_graph_t *graph = &analysis->graph;
  node_info_t *infos = TR_ARENA_NEW(graph->arena, node_info_t, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) infos[id] = describe_node(graph, tr_graph_node(graph, id), infos);
  if (analysis->phase == TR_PHASE_INIT) propagate_randomness(analysis, infos);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    tr_effect_t effect = infos[id].effect;
    if (is_transfer(effect)) TR_TRY(note_home(analysis, node, node->task));
    bool ends_with_step =
        effect.kind == TR_STATE_COLLECTIVE ? tr_node_has_whole_group(node) : takes_only_anonymous(graph, node, infos);
    if (ends_with_step) continue;
    note_effect(analysis, node, effect, infos[id].is_random);
    note_declaration(analysis, node, true);
    if (analysis->phase != TR_PHASE_STEP) continue;
    if (effect.kind == TR_STATE_SEEDED_STREAM) note_random_node(analysis, node);
    if (effect.kind == TR_STATE_ITERATOR && effect.replaces)
      blame(analysis, &analysis->usage->unsaved[effect.kind], node, "gives an iterator a new dataset in a step");
  }
  return TR_OK;
}

static tr_status_t analyze_body(analysis_t *analysis, const Tensorflow__FunctionDef *function, const tr_ints_t *tasks,
                                bool is_of_dataset) {
  for (size_t i = 0; i < function->n_node_def; i++) {
    const Tensorflow__NodeDef *def = function->node_def[i];
    tr_node_t node = {.name = tr_arena_printf(&analysis->scratch, "%s/%s", function->signature->name, def->name),
                      .op_name = def->op,
                      .op = tr_ops_find(analysis->graph.ops, def->op),
                      .attrs = {def->attr, (int32_t)def->n_attr}};
    TR_TRY(tr_node_resolve_global_transfer(&analysis->graph, &node));
    if (tr_node_calls_function(&node)) continue;  // The functions that it calls are analyzed too.
    tr_effect_t effect = tr_node_effect(&node);
    if (is_of_dataset && effect.kind == TR_STATE_SEEDED_STREAM) continue;  // The stream is part of an iterator.
    for (int32_t j = 0; is_transfer(effect) && j < tasks->count; j++)
      TR_TRY(note_home(analysis, &node, tasks->items[j]));
    note_effect(analysis, &node, effect, false);
    note_declaration(analysis, &node, false);
    tr_state_usage_t *usage = analysis->usage;
    if (is_of_dataset && analysis->phase == TR_PHASE_INIT && effect.kind > TR_STATE_VARIABLE && effect.changes)
      blame(analysis, &usage->of_datasets[effect.kind], &node, tr_state_change_text(effect.kind));
    if (analysis->phase == TR_PHASE_STEP && effect.kind == TR_STATE_SEEDED_STREAM)
      blame(analysis, &usage->unsaved[effect.kind], &node,
            "draws seeded numbers in a function that is called at run time");
  }
  return TR_OK;
}

// Analyzes the functions that are called at run time rather than inlined. With `are_of_datasets` those are the
// datasets' functions, and otherwise all the others, such as recursive ones.
static tr_status_t analyze_functions(analysis_t *analysis, bool are_of_datasets) {
  const tr_graph_t *graph = &analysis->graph;
  Tensorflow__GraphDef callers = TENSORFLOW__GRAPH_DEF__INIT;
  callers.node = TR_ARENA_NEW(graph->arena, Tensorflow__NodeDef *, graph->nodes.count);
  tr_index_t seen = {0};
  tr_ints_t tasks = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    bool has_function = false;
    for (int i = 0; node->op && i < node->op->attrs.count; i++)
      has_function |= node->op->attrs.items[i].kind == TR_ATTR_KIND(FUNC);
    bool makes_dataset = strstr(node->op_name, "Dataset") || tr_node_is(node, "OneShotIterator");
    if (!has_function || makes_dataset != are_of_datasets) continue;
    callers.node[callers.n_node++] = tr_node_export(graph, node, "");
    if (tr_index_add_copy(&seen, graph->arena, TR_KEY_OF(node->task), id) == id)
      TR_PUSH(graph->arena, &tasks, node->task);
  }
  tr_graph_attach_library(graph, &callers);
  for (size_t i = 0; callers.library && i < callers.library->n_function; i++)
    TR_TRY(analyze_body(analysis, callers.library->function[i], &tasks, are_of_datasets));
  return TR_OK;
}

static tr_status_t analyze(void *context) {
  analysis_t *analysis = context;
  const tr_session_t *session = analysis->session;
  tr_graph_t *graph = &analysis->graph;
  TR_TRY(tr_session_extract(session, analysis->signature, &analysis->scratch, graph));
  bool has_new_nodes;
  TR_TRY(tr_graph_lower(graph, &has_new_nodes));
  if (has_new_nodes) TR_TRY(tr_graph_place_lowered(graph, tr_session_placement(session)));
  tr_graph_mark_collectives(graph);
  TR_TRY(analyze_nodes(analysis));
  TR_TRY(analyze_functions(analysis, true));
  TR_TRY(analyze_functions(analysis, false));
  tr_state_usage_t *usage = analysis->usage;
  for (tr_state_kind_t kind = 0; usage->lost[TR_STATE_ITERATOR] && kind < TR_STATE_KIND_COUNT; kind++) {
    if (!usage->lost[kind]) usage->lost[kind] = usage->of_datasets[kind];
    usage->is_used_by_steps[kind] |= usage->of_datasets[kind] != NULL;
  }
  usage->unsaved[TR_STATE_OTHER] = usage->lost[TR_STATE_OTHER];
  return TR_OK;
}

static tr_status_t guard_scratch(void *analysis) {
  return tr_arena_guard(&((analysis_t *)analysis)->scratch, analyze, analysis);
}

tr_status_t tr_state_usage_add(tr_state_usage_t *usage, const tr_session_t *session, const tr_signature_t *signature,
                               tr_job_phase_t phase) {
  analysis_t analysis = {usage, .session = session, .signature = signature, .phase = phase};
  tr_status_t status = tr_arena_guard(&usage->arena, guard_scratch, &analysis);
  tr_arena_deinit(&analysis.scratch);
  return status;
}

bool tr_state_usage_changes(const tr_state_usage_t *usage, tr_used_resource_t resource) {
  if (resource.kind == TR_STATE_TABLE && !tr_node_is_mutable_table(resource.node)) return usage->loses_static_tables;
  return usage->lost[resource.kind] && (resource.kind != TR_STATE_QUEUE || usage->fills_queue);
}

tr_status_t tr_state_usage_check_resumable(const tr_state_usage_t *usage, bool has_steps_left,
                                           bool has_only_variables) {
  for (tr_state_kind_t kind = 0; kind < TR_STATE_KIND_COUNT; kind++) {
    // An iterator's functions may read any other state. Tensors that an interrupted job has parked are withdrawn, so
    // their receivers would miss them.
    bool is_needed = (has_steps_left && usage->is_used_by_steps[kind]) || usage->is_used_by_fetch[kind] ||
                     usage->is_used_by_fetch[TR_STATE_ITERATOR] || kind == TR_STATE_SENT;
    bool stays_empty = kind == TR_STATE_QUEUE && !usage->fills_queue;
    if (!usage->lost[kind] || !is_needed || stays_empty) continue;
    if (kind == TR_STATE_COLLECTIVE || kind == TR_STATE_SENT || kind == TR_STATE_RECEIVED)
      return tr_error(TR_FAILED_PRECONDITION, "%s, and a checkpoint holds nothing of others", usage->lost[kind]);
    if (has_only_variables) {
      return tr_error(TR_FAILED_PRECONDITION,
                      "%s, and this checkpoint is of a release that saved only variables; with --resume, the rest "
                      "starts afresh",
                      usage->lost[kind]);
    }
  }
  return TR_OK;
}

#include "services/jobs/state_usage.h"

#include "graph/exchanges.h"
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
  tr_graph_t graph;  // Lowered and placed, as the program will be.
} survey_t;

static tr_status_t note_home(survey_t *survey, const tr_node_t *node, int32_t task) {
  const tr_cluster_t *cluster = tr_session_placement(survey->session)->cluster;
  TR_CLEANUP(tr_transfer_ends_deinit) tr_transfer_ends_t ends = {0};
  bool **is_home = &survey->usage->is_home;
  if (!*is_home) *is_home = TR_ARENA_NEW(&survey->usage->arena, bool, cluster->tasks.count);
  TR_TRY(tr_transfer_ends_init(&ends, node));
  int32_t home = tr_transfer_find_home(&ends, cluster, task);
  TR_REQUIRE(tr_session_placement(survey->session)->is_visible[home],
             "'%s' has its home at %s, which the device filters hide", node->name, cluster->tasks.items[home].name);
  (*is_home)[home] = true;
  return TR_OK;
}

// The init nodes run again before a restore. So what they leave is lost only if they cannot make the same again.
static void note_effect(survey_t *survey, const tr_node_t *node, tr_effect_t effect, bool takes_random_input) {
  tr_state_usage_t *usage = survey->usage;
  usage->is_used_by_steps[effect.kind] |= survey->phase == TR_PHASE_STEP;
  usage->is_used_by_fetch[effect.kind] |= survey->phase == TR_PHASE_FETCH;
  usage->fills_queue |= effect.kind == TR_STATE_QUEUE && effect.changes && !effect.only_takes;
  if (effect.kind <= TR_STATE_VARIABLE || !effect.changes || usage->lost[effect.kind]) return;
  bool fills_at_random = survey->phase == TR_PHASE_INIT && effect.kind == TR_STATE_TABLE && takes_random_input;
  if (survey->phase != TR_PHASE_STEP && !fills_at_random) return;
  usage->lost[effect.kind] = tr_arena_printf(
      &usage->arena, "node '%s' (%s) %s", node->name, node->op_name,
      fills_at_random ? "fills a table with unseeded random values" : tr_state_change_text(effect.kind));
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
  int32_t first_edge;  // Of those along which its values go, or -1.
  bool is_random;      // Its results, or a variable's value, may differ from one attempt to the next.
  bool is_anonymous;   // The resources among its outputs are made anew by each step.
} trait_t;

// Whether it has resource inputs, and all of them are anonymous. A loop's back edge counts for nothing.
static bool takes_only_anonymous(const tr_graph_t *graph, const tr_node_t *node, const trait_t *traits) {
  bool has_resource = false;
  for (int i = 0; i < node->inputs.count; i++) {
    tr_endpoint_t input = node->inputs.items[i];
    if (tr_is_back_edge(tr_graph_node(graph, input.node), node) || tr_graph_type(graph, input) != TR_RESOURCE) continue;
    if (!traits[input.node].is_anonymous) return false;
    has_resource = true;
  }
  return has_resource;
}

static int32_t variable_of_first_input(const tr_node_t *node, const trait_t *traits) {
  return node->inputs.count && node->inputs.items[0].node < node->id ? traits[node->inputs.items[0].node].variable : -1;
}

static trait_t describe_node(const tr_graph_t *graph, const tr_node_t *node, const trait_t *traits) {
  trait_t trait = {tr_node_effect(node), .variable = -1, .first_edge = -1};
  if (tr_node_role(node) == TR_ROLE_KERNEL) {
    if (tr_op_declares_variable(node->op_name)) trait.variable = node->id;
    trait.is_anonymous = strncmp(node->op_name, "Anonymous", strlen("Anonymous")) == 0;
  } else {
    trait.variable = variable_of_first_input(node, traits);
    trait.is_anonymous = takes_only_anonymous(graph, node, traits);
  }
  return trait;
}

// Values go from a node to those that read it, and from an update to its variable.
static const edge_t *find_edges(const tr_graph_t *graph, trait_t *traits) {
  TR_VECTOR(edge_t) edges = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < node->inputs.count; i++) {
      trait_t *source = &traits[node->inputs.items[i].node];
      TR_PUSH(graph->arena, &edges, (edge_t){id, source->first_edge});
      source->first_edge = edges.count - 1;
    }
    int32_t variable = variable_of_first_input(node, traits);
    if (variable < 0 || traits[id].effect.kind != TR_STATE_VARIABLE || !traits[id].effect.changes) continue;
    TR_PUSH(graph->arena, &edges, (edge_t){variable, traits[id].first_edge});
    traits[id].first_edge = edges.count - 1;
  }
  return edges.items;
}

// Follows unseeded random values round loops, and through variables into later init programs.
static void spread_randomness(survey_t *survey, trait_t *traits) {
  const tr_graph_t *graph = &survey->graph;
  tr_state_usage_t *usage = survey->usage;
  const edge_t *edges = find_edges(graph, traits);
  tr_ints_t reached = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_str_t name = tr_str(tr_graph_node(graph, id)->name);
    if (traits[id].effect.is_random || tr_index_get(&usage->random_variables, name) >= 0)
      TR_PUSH(graph->arena, &reached, id);
  }
  while (reached.count) {
    int32_t id = reached.items[--reached.count];
    if (traits[id].is_random) continue;
    traits[id].is_random = true;
    if (traits[id].variable == id)
      tr_index_add_copy(&usage->random_variables, &usage->arena, tr_str(tr_graph_node(graph, id)->name), 0);
    for (int32_t edge = traits[id].first_edge; edge >= 0; edge = edges[edge].next)
      TR_PUSH(graph->arena, &reached, edges[edge].node);
  }
}

static tr_status_t survey_nodes(survey_t *survey) {
  const tr_graph_t *graph = &survey->graph;
  trait_t *traits = TR_ARENA_NEW(graph->arena, trait_t, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++)
    traits[id] = describe_node(graph, tr_graph_node(graph, id), traits);
  if (survey->phase == TR_PHASE_INIT) spread_randomness(survey, traits);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    tr_effect_t effect = traits[id].effect;
    if (is_transfer(effect)) TR_TRY(note_home(survey, node, node->task));
    bool ends_with_step =
        effect.kind == TR_STATE_COLLECTIVE ? tr_node_has_whole_group(node) : takes_only_anonymous(graph, node, traits);
    if (!ends_with_step) note_effect(survey, node, effect, traits[id].is_random);
  }
  return TR_OK;
}

static tr_status_t survey_body(survey_t *survey, const Tensorflow__FunctionDef *function, const tr_ints_t *tasks,
                               bool is_of_dataset) {
  for (size_t i = 0; i < function->n_node_def; i++) {
    const Tensorflow__NodeDef *def = function->node_def[i];
    tr_node_t node = {.name = tr_arena_printf(&survey->scratch, "%s/%s", function->signature->name, def->name),
                      .op_name = def->op,
                      .op = tr_ops_find(survey->graph.ops, def->op),
                      .attrs = {def->attr, (int32_t)def->n_attr}};
    TR_TRY(tr_node_choose_form(&survey->graph, &node));
    if (tr_node_calls_function(&node)) continue;  // Its functions are among those that are surveyed.
    tr_effect_t effect = tr_node_effect(&node);
    if (is_of_dataset && effect.kind == TR_STATE_SEEDED_STREAM) continue;  // The stream is part of an iterator.
    for (int32_t j = 0; is_transfer(effect) && j < tasks->count; j++) TR_TRY(note_home(survey, &node, tasks->items[j]));
    note_effect(survey, &node, effect, false);
  }
  return TR_OK;
}

// Those that are called at run time: either the functions of datasets, or the others, such as recursive ones.
static tr_status_t survey_functions(survey_t *survey, bool are_of_datasets) {
  const tr_graph_t *graph = &survey->graph;
  Tensorflow__GraphDef callers = TENSORFLOW__GRAPH_DEF__INIT;
  callers.node = TR_ARENA_NEW(graph->arena, Tensorflow__NodeDef *, graph->nodes.count);
  tr_index_t seen = {0};
  tr_ints_t tasks = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    bool has_function = false;
    for (int i = 0; node->op && i < node->op->attrs.count; i++)
      has_function |= node->op->attrs.items[i].kind == TR_ATTR_KIND(FUNC);
    if (!has_function || (strstr(node->op_name, "Dataset") != NULL) != are_of_datasets) continue;
    callers.node[callers.n_node++] = tr_node_export(graph, node, "");
    if (tr_index_add_copy(&seen, graph->arena, TR_KEY_OF(node->task), id) == id)
      TR_PUSH(graph->arena, &tasks, node->task);
  }
  tr_graph_attach_library(graph, &callers);
  for (size_t i = 0; callers.library && i < callers.library->n_function; i++)
    TR_TRY(survey_body(survey, callers.library->function[i], &tasks, are_of_datasets));
  return TR_OK;
}

static tr_status_t take_survey(void *context) {
  survey_t *survey = context;
  const tr_session_t *session = survey->session;
  tr_graph_t *graph = &survey->graph;
  TR_TRY(tr_session_extract(session, survey->signature, &survey->scratch, graph));
  bool has_new_nodes;
  TR_TRY(tr_graph_lower(graph, &has_new_nodes));
  if (has_new_nodes) TR_TRY(tr_graph_place_lowered(graph, tr_session_placement(session)));
  tr_graph_mark_collectives(graph);
  TR_TRY(survey_nodes(survey));
  TR_TRY(survey_functions(survey, true));
  return survey_functions(survey, false);
}

static tr_status_t guard_scratch(void *survey) {
  return tr_arena_guard(&((survey_t *)survey)->scratch, take_survey, survey);
}

tr_status_t tr_state_usage_add(tr_state_usage_t *usage, const tr_session_t *session, const tr_signature_t *signature,
                               tr_job_phase_t phase) {
  survey_t survey = {usage, .session = session, .signature = signature, .phase = phase};
  tr_status_t status = tr_arena_guard(&usage->arena, guard_scratch, &survey);
  tr_arena_deinit(&survey.scratch);
  return status;
}

tr_status_t tr_state_usage_check_resumable(const tr_state_usage_t *usage, bool has_steps_left,
                                           bool may_restart_streams) {
  for (tr_state_kind_t kind = 0; kind < TR_STATE_KIND_COUNT; kind++) {
    // An iterator's functions may read any other state. Parked tensors are withdrawn, so somebody else lacks them.
    bool is_needed = (has_steps_left && usage->is_used_by_steps[kind]) || usage->is_used_by_fetch[kind] ||
                     usage->is_used_by_fetch[TR_STATE_ITERATOR] || kind == TR_STATE_SENT;
    bool stays_empty = kind == TR_STATE_QUEUE && !usage->fills_queue;
    if (!usage->lost[kind] || !is_needed || stays_empty) continue;
    if (kind == TR_STATE_SEEDED_STREAM && may_restart_streams) continue;
    return tr_error(TR_FAILED_PRECONDITION, "%s, and a checkpoint holds only variables%s", usage->lost[kind],
                    kind == TR_STATE_SEEDED_STREAM ? "; with --resume, such streams start again" : "");
  }
  return TR_OK;
}

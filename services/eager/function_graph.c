#include "services/eager/function_graph.h"

#include "graph/passes/calling.h"
#include "graph/passes/function.h"
#include "graph/passes/lower.h"
#include "graph/passes/place.h"
#include "graph/passes/prune.h"
#include "graph/validate.h"
#include "monitor/log.h"

static tr_status_t check_operands(const tr_eager_call_t *call, const tr_node_t *callee) {
  TR_REQUIRE(call->operation->n_op_inputs == (size_t)callee->inputs.count, "'%s' takes %d inputs, not %zu",
             callee->op_name, callee->inputs.count, call->operation->n_op_inputs);
  for (const tr_operand_t *operand = call->operands; operand < call->operands + call->operand_count; operand++) {
    tr_dtype_t wanted = tr_type_dtype(callee->input_types[operand->arg]);
    TR_REQUIRE(operand->dtype == wanted, "input %d of '%s' must be %s, not %s", operand->arg, callee->op_name,
               tr_dtype_name(wanted), tr_dtype_name(operand->dtype));
  }
  return TR_OK;
}

static int32_t bind_arg(tr_outline_t *outline, tr_node_t *arg, int32_t operand) {
  tr_node_set_int(&outline->graph, arg, "index", operand);
  arg->task = outline->call->operands[operand].task;
  arg->requested_device = tr_view_task(outline->call->view, arg->task)->device;
  arg->is_pinned = arg->output_types[0] == TR_RESOURCE;
  outline->args[operand] = arg;
  return arg->id;
}

// The first member of a packed input stands for all, until the body is there.
tr_status_t tr_outline_begin(tr_outline_t *outline) {
  const tr_eager_call_t *call = outline->call;
  tr_graph_t *graph = &outline->graph;
  int32_t arg_count;
  TR_TRY(tr_graph_add_whole_call(graph, &call->callee, &arg_count, &outline->result_count));
  tr_node_t *callee = tr_graph_node(graph, 0);
  callee->name = call->serial ? "call" : callee->op_name;
  if (callee->op->function) tr_node_mark_as_partitioned_call(graph, callee);
  TR_TRY(check_operands(call, callee));
  for (int32_t id = 0; id < graph->nodes.count; id++) tr_graph_node(graph, id)->task = call->view->session->task;
  outline->args = TR_ARENA_NEW(graph->arena, tr_node_t *, call->operand_count);
  for (int32_t i = 0; callee->op->inputs.count == arg_count && i < arg_count; i++) {  // Errors show these names.
    tr_graph_input_node(graph, callee, i)->name =
        tr_arena_printf(graph->arena, "%s/%s/_Arg", callee->op_name, callee->op->inputs.items[i].name);
  }
  for (int32_t i = 0; i < call->operand_count; i++) {
    int32_t arg = call->operands[i].arg;
    if (!i || arg != call->operands[i - 1].arg) bind_arg(outline, tr_graph_input_node(graph, callee, arg), i);
  }
  outline->results = tr_arena_copy(graph->arena, graph->nodes.items + 1 + arg_count,
                                   (size_t)outline->result_count * sizeof(tr_node_t *));
  return TR_OK;
}

void tr_outline_restore_names(tr_outline_t *outline) {
  const char *prefix = tr_arena_printf(outline->graph.arena, "call/%s/", outline->call->callee.name);
  for (int32_t id = 0; id < outline->graph.nodes.count; id++) {
    tr_node_t *node = tr_graph_node(&outline->graph, id);
    tr_str_t name = tr_str(node->name);
    if (tr_str_consume(&name, prefix) && name.size) node->name = name.data;
  }
}

static bool is_in_graph(const tr_graph_t *graph, const tr_node_t *node) {
  return node->id < graph->nodes.count && tr_graph_node(graph, node->id) == node;
}

static bool passes_first_input_on(const tr_node_t *node) {
  tr_role_t role = tr_node_role(node);
  return role == TR_ROLE_ENTER || role == TR_ROLE_SWITCH || (role == TR_ROLE_IDENTITY && node->inputs.count == 1);
}

// The member whose task `consumer` asks for, or else this task's, or else the first.
static int32_t choose_member(const tr_outline_t *outline, const tr_node_t *consumer, int32_t first, int32_t count) {
  const tr_view_t *view = outline->call->view;
  tr_device_spec_t spec = TR_ANY_DEVICE;
  tr_status_free(tr_device_spec_parse(consumer->requested_device, &spec));  // Placement reports it.
  int32_t chosen = -1;
  for (int32_t member = 0; member < count; member++) {
    int32_t task = outline->call->operands[first + member].task;
    if (tr_device_spec_matches_task(&spec, tr_view_task(view, task)) && (chosen < 0 || task == view->session->task))
      chosen = member;
  }
  return TR_MAX(chosen, 0);
}

// Gives each of the `count` members of a packed input its own copies of the nodes that only pass it on.
static tr_status_t unpack_input(tr_outline_t *outline, int32_t first, int32_t count) {
  tr_graph_t *graph = &outline->graph;
  const tr_node_t *arg = outline->args[first];
  int32_t node_count = graph->nodes.count;
  int32_t **copies = TR_ARENA_NEW(graph->arena, int32_t *, node_count);  // By node, then by member.
  copies[arg->id] = TR_ARENA_NEW(graph->arena, int32_t, count);
  for (int32_t member = 0; member < count; member++)
    copies[arg->id][member] = member ? bind_arg(outline, tr_graph_add_copy(graph, arg), first + member) : arg->id;
  for (int32_t id = 0; id < node_count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    TR_REQUIRE(graph->nodes.count < TR_MAX_NODES,
               "with its packed inputs, the graph has more than the limit of %d nodes", TR_MAX_NODES);
    if (passes_first_input_on(node) && copies[node->inputs.items[0].node]) {
      const int32_t *sources = copies[node->inputs.items[0].node];
      copies[id] = TR_ARENA_NEW(graph->arena, int32_t, count);
      for (int32_t member = 0; member < count; member++) {
        tr_node_t *copy = member ? tr_graph_add_copy(graph, node) : node;
        copy->inputs.items[0].node = sources[member];
        copy->requested_device = "";
        copies[id][member] = copy->id;
      }
      continue;
    }
    for (int i = 0; i < node->inputs.count; i++) {
      int32_t *source = &node->inputs.items[i].node;
      if (copies[*source]) *source = copies[*source][choose_member(outline, node, first, count)];
    }
  }
  return tr_graph_prune(graph);
}

static tr_status_t unpack_inputs(tr_outline_t *outline) {
  const tr_eager_call_t *call = outline->call;
  for (int32_t first = 0, end; first < call->operand_count; first = end) {
    for (end = first; end < call->operand_count && call->operands[end].arg == call->operands[first].arg;) end++;
    if (end - first > 1 && is_in_graph(&outline->graph, outline->args[first]))
      TR_TRY(unpack_input(outline, first, end - first));
  }
  return TR_OK;
}

// A body waits for its arguments, but those of the whole call are there from the start. Each such wait that is left
// would be a message between tasks.
static tr_status_t drop_idle_waits(tr_graph_t *graph) {
  bool *is_there = TR_ARENA_NEW(graph->arena, bool, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    int32_t kept = 0;
    for (int32_t i = 0; i < node->controls.count; i++) {
      if (!is_there[node->controls.items[i]]) node->controls.items[kept++] = node->controls.items[i];
    }
    node->controls.count = kept;
    tr_role_t role = tr_node_role(node);
    is_there[id] =
        !kept && (role == TR_ROLE_ARG || role == TR_ROLE_CONST || role == TR_ROLE_IDENTITY || role == TR_ROLE_NO_OP);
    for (int i = 0; i < node->inputs.count; i++) is_there[id] &= is_there[node->inputs.items[i].node];
  }
  return tr_graph_prune(graph);
}

// As in TensorFlow, a result stays where its maker asks to be, and a resource's handle where the resource is.
static void let_results_follow(const tr_outline_t *outline) {
  const tr_graph_t *graph = &outline->graph;
  for (int32_t i = 0; i < outline->result_count; i++) {
    tr_node_t *result = outline->results[i];
    result->follows_input = true;
    const tr_node_t *maker = tr_graph_input_node(graph, result, 0);
    while (tr_node_is(maker, "Identity") && !*maker->requested_device) maker = tr_graph_input_node(graph, maker, 0);
    if (!*maker->requested_device) continue;
    for (tr_node_t *relay = result; relay != maker; relay = tr_graph_input_node(graph, relay, 0))
      relay->follows_input = true;
  }
}

static void log_placement(const tr_outline_t *outline) {
  const tr_view_t *view = outline->call->view;
  tr_log_event_t event = {.level = TR_INFO, .task = tr_worker_session_task(view->session)->name, .is_asked_for = true};
  for (int32_t id = 0; id < outline->graph.nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(&outline->graph, id);
    if (tr_node_role(node) == TR_ROLE_KERNEL)
      tr_log_event(event, "%s: (%s): %s", node->name, node->op_name, tr_view_task(view, node->task)->device);
  }
}

static tr_status_t place(tr_outline_t *outline) {
  const tr_eager_call_t *call = outline->call;
  tr_graph_t *graph = &outline->graph;
  const tr_worker_session_t *session = call->view->session;
  size_t task_count = (size_t)session->cluster.tasks.count;
  tr_placement_t placement = {.cluster = &session->cluster,
                              .is_visible = memset(tr_arena_alloc(graph->arena, task_count), true, task_count),
                              .default_task = session->task,
                              .is_soft = call->view->config->allow_soft_placement};
  let_results_follow(outline);
  TR_TRY(tr_graph_place_lowered(graph, &placement));
  for (int32_t i = 0; i < call->operand_count; i++) {
    if (outline->args[i] && !is_in_graph(graph, outline->args[i])) outline->args[i] = NULL;
    if (outline->args[i] && !call->operands[i].is_here) outline->args[i]->task = call->operands[i].task;
  }
  for (int32_t i = 0; tr_eager_call_returns_values(call) && i < outline->result_count; i++)
    outline->results[i]->task = session->task;
  return TR_OK;
}

tr_status_t tr_outline_whole(tr_outline_t *outline) {
  TR_TRY(tr_outline_begin(outline));
  bool is_pruned;
  TR_TRY(tr_graph_lower(&outline->graph, &is_pruned));
  if (!is_pruned) TR_TRY(tr_graph_prune(&outline->graph));
  TR_TRY(unpack_inputs(outline));
  TR_TRY(drop_idle_waits(&outline->graph));
  TR_TRY(place(outline));
  tr_outline_restore_names(outline);
  if (outline->call->view->config->log_device_placement) log_placement(outline);
  return tr_graph_check_runnable(&outline->graph);
}

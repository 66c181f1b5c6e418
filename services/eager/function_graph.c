#include "services/eager/function_graph.h"

#include "graph/passes/call_semantics.h"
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

static int32_t bind_arg(tr_function_graph_t *body, tr_node_t *arg, int32_t operand) {
  tr_node_set_int(&body->graph, arg, "index", operand);
  arg->task = body->call->operands[operand].task;
  arg->requested_device = tr_context_view_task(body->call->view, arg->task)->device;
  arg->is_pinned = arg->output_types[0] == TR_RESOURCE;
  body->args[operand] = arg;
  return arg->id;
}

// A packed input gets one _Arg here, for its first member. unpack_inputs adds the others once the body is inlined.
tr_status_t tr_function_graph_add_call(tr_function_graph_t *body) {
  const tr_eager_call_t *call = body->call;
  tr_graph_t *graph = &body->graph;
  int32_t arg_count;
  TR_TRY(tr_graph_add_whole_call(graph, &call->callee, &arg_count, &body->result_count));
  tr_node_t *callee = tr_graph_node(graph, 0);
  callee->name = call->serial ? "call" : callee->op_name;
  if (callee->op->function) tr_node_mark_as_partitioned_call(graph, callee);
  TR_TRY(check_operands(call, callee));
  for (int32_t id = 0; id < graph->nodes.count; id++) tr_graph_node(graph, id)->task = call->view->own_task;
  body->args = TR_ARENA_NEW(graph->arena, tr_node_t *, call->operand_count);
  for (int32_t i = 0; callee->op->inputs.count == arg_count && i < arg_count; i++) {  // Errors show these names.
    tr_graph_input_node(graph, callee, i)->name =
        tr_arena_printf(graph->arena, "%s/%s/_Arg", callee->op_name, callee->op->inputs.items[i].name);
  }
  for (int32_t i = 0; i < call->operand_count; i++) {
    int32_t arg = call->operands[i].arg;
    if (!i || arg != call->operands[i - 1].arg) bind_arg(body, tr_graph_input_node(graph, callee, arg), i);
  }
  body->results =
      tr_arena_copy(graph->arena, graph->nodes.items + 1 + arg_count, (size_t)body->result_count * sizeof(tr_node_t *));
  return TR_OK;
}

void tr_function_graph_restore_names(tr_function_graph_t *body) {
  const char *prefix = tr_arena_printf(body->graph.arena, "call/%s/", body->call->callee.name);
  for (int32_t id = 0; id < body->graph.nodes.count; id++) {
    tr_node_t *node = tr_graph_node(&body->graph, id);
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

// Chooses the member of a packed input that is on the task that `consumer` asks for. If several match, this task's is
// preferred. If none does, the result is the first member.
static int32_t choose_member(const tr_function_graph_t *body, const tr_node_t *consumer, int32_t first, int32_t count) {
  const tr_context_view_t *view = body->call->view;
  tr_device_spec_t spec = TR_ANY_DEVICE;
  tr_status_free(tr_device_spec_parse(consumer->requested_device, &spec));  // Placement reports a bad name.
  int32_t chosen = -1;
  for (int32_t member = 0; member < count; member++) {
    int32_t task = body->call->operands[first + member].task;
    if (tr_device_spec_matches_task(&spec, tr_context_view_task(view, task)) && (chosen < 0 || task == view->own_task))
      chosen = member;
  }
  return TR_MAX(chosen, 0);
}

// Gives each of the `count` members of a packed input its own copies of the nodes that only pass it on.
static tr_status_t unpack_input(tr_function_graph_t *body, int32_t first, int32_t count) {
  tr_graph_t *graph = &body->graph;
  const tr_node_t *arg = body->args[first];
  int32_t node_count = graph->nodes.count;
  int32_t **copies = TR_ARENA_NEW(graph->arena, int32_t *, node_count);  // copies[node][member] is a node id.
  copies[arg->id] = TR_ARENA_NEW(graph->arena, int32_t, count);
  for (int32_t member = 0; member < count; member++)
    copies[arg->id][member] = member ? bind_arg(body, tr_graph_add_copy(graph, arg), first + member) : arg->id;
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
      if (copies[*source]) *source = copies[*source][choose_member(body, node, first, count)];
    }
  }
  return tr_graph_prune(graph);
}

static tr_status_t unpack_inputs(tr_function_graph_t *body) {
  const tr_eager_call_t *call = body->call;
  for (int32_t first = 0, end; first < call->operand_count; first = end) {
    for (end = first; end < call->operand_count && call->operands[end].arg == call->operands[first].arg;) end++;
    if (end - first > 1 && is_in_graph(&body->graph, body->args[first])) TR_TRY(unpack_input(body, first, end - first));
  }
  return TR_OK;
}

// An inlined body has control edges that wait for its arguments, but the arguments of the whole call are ready from the
// start. Each such edge that remained could cost a message between tasks.
static tr_status_t drop_redundant_controls(tr_graph_t *graph) {
  bool *is_ready_at_start = TR_ARENA_NEW(graph->arena, bool, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    int32_t kept = 0;
    for (int32_t i = 0; i < node->controls.count; i++) {
      if (!is_ready_at_start[node->controls.items[i]]) node->controls.items[kept++] = node->controls.items[i];
    }
    node->controls.count = kept;
    tr_role_t role = tr_node_role(node);
    is_ready_at_start[id] =
        !kept && (role == TR_ROLE_ARG || role == TR_ROLE_CONST || role == TR_ROLE_IDENTITY || role == TR_ROLE_NO_OP);
    for (int i = 0; i < node->inputs.count; i++) is_ready_at_start[id] &= is_ready_at_start[node->inputs.items[i].node];
  }
  return tr_graph_prune(graph);
}

// As in TensorFlow, a result stays on the task that its producer asks for, and a resource's handle stays with the
// resource.
static void let_results_follow(const tr_function_graph_t *body) {
  const tr_graph_t *graph = &body->graph;
  for (int32_t i = 0; i < body->result_count; i++) {
    tr_node_t *result = body->results[i];
    result->follows_input = true;
    const tr_node_t *producer = tr_graph_input_node(graph, result, 0);
    while (tr_node_is(producer, "Identity") && !*producer->requested_device)
      producer = tr_graph_input_node(graph, producer, 0);
    if (!*producer->requested_device) continue;
    for (tr_node_t *relay = result; relay != producer; relay = tr_graph_input_node(graph, relay, 0))
      relay->follows_input = true;
  }
}

static void log_placement(const tr_function_graph_t *body) {
  const tr_context_view_t *view = body->call->view;
  tr_log_event_t event = {.level = TR_INFO, .task = tr_context_view_own_task(view)->name, .is_asked_for = true};
  for (int32_t id = 0; id < body->graph.nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(&body->graph, id);
    if (tr_node_role(node) == TR_ROLE_KERNEL)
      tr_log_event(event, "%s: (%s): %s", node->name, node->op_name, tr_context_view_task(view, node->task)->device);
  }
}

static tr_status_t place(tr_function_graph_t *body) {
  const tr_eager_call_t *call = body->call;
  tr_graph_t *graph = &body->graph;
  const tr_context_view_t *view = call->view;
  size_t task_count = (size_t)view->cluster->tasks.count;
  tr_placement_t placement = {.cluster = view->cluster,
                              .is_visible = memset(tr_arena_alloc(graph->arena, task_count), true, task_count),
                              .default_task = view->own_task,
                              .is_soft = view->config->allow_soft_placement,
                              .can_forward = true};
  let_results_follow(body);
  TR_TRY(tr_graph_place_lowered(graph, &placement));
  for (int32_t i = 0; i < call->operand_count; i++) {
    if (body->args[i] && !is_in_graph(graph, body->args[i])) body->args[i] = NULL;
    if (body->args[i] && !call->operands[i].is_here) body->args[i]->task = call->operands[i].task;
  }
  for (int32_t i = 0; tr_eager_call_returns_values(call) && i < body->result_count; i++)
    body->results[i]->task = view->own_task;
  return TR_OK;
}

tr_status_t tr_function_graph_build(tr_function_graph_t *body) {
  TR_TRY(tr_function_graph_add_call(body));
  bool is_pruned;
  TR_TRY(tr_graph_lower(&body->graph, &is_pruned));
  if (!is_pruned) TR_TRY(tr_graph_prune(&body->graph));
  TR_TRY(unpack_inputs(body));
  TR_TRY(drop_redundant_controls(&body->graph));
  TR_TRY(place(body));
  const tr_eager_call_t *call = body->call;
  for (int32_t i = 0; tr_eager_call_is_op(call, "RestoreV2") && i < body->result_count; i++)
    body->results[i]->takes_deferred = !tr_eager_call_returns_values(call);
  tr_function_graph_restore_names(body);
  if (call->view->config->log_device_placement) log_placement(body);
  return tr_graph_check_runnable(&body->graph);
}

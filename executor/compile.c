#include "base/alloc.h"
#include "executor/cost_model.h"
#include "executor/elide.h"
#include "executor/execution.h"
#include "graph/passes/checkpoints.h"
#include "graph/passes/rewrite.h"
#include "graph/validate.h"
#include "tensor/proto.h"

// What the compiler works out about one node of the graph.
typedef struct {
  tr_plan_node_t *compiled;  // NULL for a node that does not run.
  bool outputs_references;
  int32_t activation;
  int32_t control_edge_count;  // The control edges that are filled in so far.
  int32_t data_edge_count;     // The data edges that are filled in so far.
  const tr_tensor_t *constants;
} node_build_t;

typedef struct {
  const tr_graph_t *graph;
  tr_plan_t *plan;
  tr_frames_t frames;
  const bool *must_run;
  node_build_t *node_builds;
  const char **names;
  const tr_node_t *current;
} compiler_t;

static const tr_kernel_def_t *kernel_of(const tr_node_t *node) { return node->op->kernel; }

static bool is_constant_input(const void *closure, int index) {
  const compiler_t *compiler = closure;
  return tr_node_is_constant(tr_graph_input_node(compiler->graph, compiler->current, index));
}

static tr_setup_t setup_for(compiler_t *compiler, const tr_node_t *node) {
  compiler->current = node;
  const tr_plan_options_t *options = &compiler->plan->options;
  return (tr_setup_t){node,     kernel_of(node),   options->device, options->resources, is_constant_input,
                      compiler, options->functions};
}

static tr_status_t make_state(compiler_t *compiler, const tr_node_t *node, void **out_state) {
  tr_setup_t setup = setup_for(compiler, node);
  if (!node->op->is_stateful) return tr_kernel_create(&setup, out_state);
  const tr_plan_options_t *options = &compiler->plan->options;
  const tr_attr_t *instance = tr_node_optional_attr(node, TR_INSTANCE_ATTR, TR_ATTR_KIND(S));
  if (!instance) return tr_kernel_cache_get(options->stateful_kernels, &setup, out_state);
  tr_node_t renamed = *node;
  renamed.name = tr_arena_strdup(compiler->graph->arena, tr_str_of_bytes(instance->s));
  setup.node = &renamed;
  return tr_kernel_cache_get(options->instance_kernels ? options->instance_kernels : options->stateful_kernels, &setup,
                             out_state);
}

static tr_status_t evaluate_constant(compiler_t *compiler, const tr_node_t *node) {
  tr_plan_t *plan = compiler->plan;
  tr_tensor_t *values = TR_ARENA_NEW(&plan->arena, tr_tensor_t, node->output_count);
  for (int32_t i = 0; i < node->output_count; i++) TR_PUSH(&plan->arena, &plan->constants, &values[i]);
  compiler->node_builds[node->id].constants = values;
  if (tr_node_role(node) == TR_ROLE_CONST) {
    TR_PUSH(&plan->arena, &plan->shared_constants, NULL);
    tr_constant_t **shared = &plan->shared_constants.items[plan->shared_constants.count - 1];
    TR_TRY(
        tr_constant_from_proto(plan->options.device->constants, tr_node_attr(node, "value")->tensor, values, shared));
    plan->shared_constants.count -= !*shared;
    TR_REQUIRE(values->dtype == node->output_types[0], "its value is %s, but its dtype is %s",
               tr_dtype_name(values->dtype), tr_dtype_name(node->output_types[0]));
    return TR_OK;
  }
  void *state;
  TR_TRY(make_state(compiler, node, &state));
  tr_setup_t setup = setup_for(compiler, node);
  tr_status_t status = tr_kernel_run_once(&setup, state, __builtin_inf(), NULL, values);
  if (!node->op->is_stateful) tr_kernel_destroy(setup.def, state);
  return status;
}

static void lay_out_frames(compiler_t *compiler) {
  tr_plan_t *plan = compiler->plan;
  const tr_graph_t *graph = compiler->graph;
  plan->frame_count = compiler->frames.defs.count;
  plan->frames = TR_ARENA_NEW(&plan->arena, tr_plan_frame_t, plan->frame_count);
  int32_t node_count = 0;
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    if (!compiler->must_run[id]) continue;
    tr_plan_frame_t *frame = &plan->frames[compiler->frames.of_node.items[id]];
    compiler->node_builds[id].activation = frame->node_count++;
    frame->slot_count += tr_graph_node(graph, id)->inputs.count;
    node_count++;
  }
  tr_plan_node_t *next = TR_ARENA_NEW(&plan->arena, tr_plan_node_t, node_count);
  plan->nodes = next;
  plan->node_count = node_count;
  for (int32_t i = 0; i < plan->frame_count; i++) {
    const tr_frame_def_t *def = &compiler->frames.defs.items[i];
    tr_plan_frame_t *frame = &plan->frames[i];
    frame->nodes = next;
    next += frame->node_count;
    frame->initial_activations = TR_ARENA_NEW(&plan->arena, tr_node_activation_t, frame->node_count);
    frame->initial_slots = TR_ARENA_NEW(&plan->arena, tr_tensor_t, frame->slot_count);
    frame->slot_count = 0;  // It is counted again as the slots are assigned.
    frame->parallel_iterations = def->parallel_iterations;
    frame->name_hash = tr_frame_name_hash(def->name);
    if (def->parent >= 0) frame->place_in_parent = plan->frames[def->parent].child_count++;
  }
}

// A stock master calls a tensor "edge_12_NAME".
static void name_transfer(tr_arena_t *arena, const tr_node_t *node, bool is_send, tr_node_details_t *details) {
  bool has_own_name = tr_node_optional_attr(node, "_tensor", TR_ATTR_KIND(S));
  tr_str_t name = tr_attr_string(node, has_own_name ? "_tensor" : "tensor_name");
  if (!has_own_name && tr_str_consume(&name, "edge_")) tr_str_split(&name, '_');
  details->tensor_name = name.size ? tr_arena_strdup(arena, name) : details->name;
  tr_str_t device = tr_attr_string(node, is_send ? "recv_device" : "send_device");
  details->other_task =
      tr_attr_bool(node, "client_terminated") ? "client" : tr_arena_strdup(arena, tr_task_of_device(device));
}

static tr_status_t compile_transfer(compiler_t *compiler, const tr_node_t *node, tr_plan_node_t *compiled) {
  tr_plan_t *plan = compiler->plan;
  tr_node_details_t *details = compiled->details;
  bool is_send = tr_node_role(node) == TR_ROLE_SEND;
  const tr_attr_t *number = tr_node_optional_attr(node, "_edge", TR_ATTR_KIND(I));
  TR_REQUIRE(!number || (number->i >= 0 && number->i <= INT32_MAX), "its edge number is out of range");
  details->edge =
      number ? (uint64_t)number->i : tr_str_hash(tr_attr_string(node, "tensor_name")) >> 2 | UINT64_C(1) << 62;
  details->route.kind = number && tr_attr_bool(node, "client_terminated") ? TR_ROUTE_CLIENT : TR_ROUTE_LOCAL;
  name_transfer(&plan->arena, node, is_send, details);
  tr_peers_t *peers = plan->options.peers;
  if (peers) TR_TRY(peers->find_route(peers, node, &details->edge, &details->route));
  if (tr_node_attr(node, TR_IN_PIECES_ATTR)) {
    details->dtype_in_pieces = tr_type_dtype(is_send ? node->input_types[0] : node->output_types[0]);
    TR_REQUIRE(details->route.kind == TR_ROUTE_PUSHED && details->frame == TR_ROOT_FRAME &&
                   !tr_dtype_in(details->dtype_in_pieces, TR_OBJECTS),
               "its tensor cannot cross in pieces");
  }
  if (is_send && details->frame == TR_ROOT_FRAME) TR_PUSH(&plan->arena, &plan->root_sends, compiled);
  if (is_send && details->frame != TR_ROOT_FRAME && (number || details->route.kind == TR_ROUTE_PULLED))
    details->credit = plan->credit_count++;
  if (is_send && details->route.kind == TR_ROUTE_PUSHED)
    tr_index_add(&plan->sends_by_edge, &plan->arena, TR_KEY_OF(details->edge), details->index);
  return TR_OK;
}

static tr_status_t compile_placeholder(compiler_t *compiler, const tr_node_t *node, tr_node_details_t *details) {
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(tr_node_attr(node, "shape")->shape, dims, &shape));
  details->unfed_message = tr_arena_printf(
      &compiler->plan->arena, "You must feed a value for placeholder tensor '%s' with dtype %s and shape %s",
      node->name, tr_dtype_name(node->output_types[0]), TR_SHAPE_TEXT(shape));
  return TR_OK;
}

static tr_status_t compile_kernel(compiler_t *compiler, const tr_node_t *node, tr_plan_node_t *compiled) {
  compiled->def = kernel_of(node);
  compiled->details->owns_state = !node->op->is_stateful;
  compiled->details->is_pure = tr_node_is_pure(compiler->graph, node) && !compiled->handles_references;
  if (compiled->def->flags & TR_KERNEL_READS_IN_PLACE) {
    const char *count_attr = node->op->inputs.items[0].count_attr;
    compiled->details->in_place_inputs = count_attr ? (int32_t)tr_attr_int(node, count_attr) : 1;
  }
  bool has_strings = node->inputs.count && memchr(node->input_types, TR_STRING, (size_t)node->inputs.count);
  compiled->is_plain_kernel = compiled->def->compute && !(compiled->def->flags & TR_KERNEL_BLOCKING) &&
                              !compiled->handles_references && !has_strings;
  return make_state(compiler, node, &compiled->state);
}

static void describe_inputs(compiler_t *compiler, const tr_node_t *node, tr_plan_node_t *compiled) {
  tr_arena_t *arena = &compiler->plan->arena;
  tr_node_details_t *details = compiled->details;
  details->input_types = tr_arena_copy(arena, node->input_types, (size_t)node->inputs.count);
  details->input_names = TR_ARENA_NEW(arena, const char *, node->inputs.count);
  for (int i = 0; i < node->inputs.count; i++) {
    tr_endpoint_t input = node->inputs.items[i];
    const char *source = compiler->names[input.node];
    details->input_names[i] = input.port ? tr_arena_printf(arena, "%s:%d", source, input.port) : source;
    compiled->handles_references |=
        tr_type_is_ref(tr_graph_type(compiler->graph, input)) || compiler->node_builds[input.node].outputs_references;
  }
  details->passes_references = compiled->handles_references && tr_node_is(node, "Identity");
  compiler->node_builds[node->id].outputs_references = details->passes_references;
}

static tr_status_t compile_node(compiler_t *compiler, const tr_node_t *node) {
  if (tr_node_is_constant(node)) TR_TRY(evaluate_constant(compiler, node));
  node_build_t *node_build = &compiler->node_builds[node->id];
  if (!compiler->must_run[node->id]) return TR_OK;
  tr_plan_t *plan = compiler->plan;
  tr_plan_frame_t *frame = &plan->frames[compiler->frames.of_node.items[node->id]];
  tr_plan_node_t *compiled = node_build->compiled = &frame->nodes[node_build->activation];
  tr_node_details_t *details = TR_ARENA_NEW(&plan->arena, tr_node_details_t, 1);
  *details = (tr_node_details_t){.name = compiler->names[node->id],
                                 .op_name = node->op->name,
                                 .index = (int32_t)(compiled - plan->nodes),
                                 .frame = compiler->frames.of_node.items[node->id],
                                 .output_frame = compiler->frames.of_outputs.items[node->id],
                                 .constants = node_build->constants,
                                 .credit = -1};
  *compiled = (tr_plan_node_t){.details = details,
                               .first_slot = frame->slot_count,
                               .input_count = node->inputs.count,
                               .output_count = node->output_count,
                               .held = -1,
                               .role = node_build->constants ? TR_ROLE_CONST : tr_node_role(node)};
  frame->slot_count += node->inputs.count;
  frame->initial_activations[node_build->activation] =
      (tr_node_activation_t){.index = node_build->activation, .node = compiled};
  plan->max_output_count = TR_MAX(plan->max_output_count, node->output_count);
  describe_inputs(compiler, node, compiled);
  switch (compiled->role) {
    case TR_ROLE_KERNEL: return compile_kernel(compiler, node, compiled);
    case TR_ROLE_PLACEHOLDER: return compile_placeholder(compiler, node, details);
    case TR_ROLE_SEND:
    case TR_ROLE_RECV: return compile_transfer(compiler, node, compiled);
    case TR_ROLE_ARG:
    case TR_ROLE_RETVAL: details->edge = (uint64_t)tr_attr_int(node, "index"); return TR_OK;
    case TR_ROLE_ENTER: plan->frames[details->output_frame].enter_count++; return TR_OK;
    default: return TR_OK;
  }
}

static void hold_all(compiler_t *compiler, tr_role_t role) {
  for (int32_t id = 0; id < compiler->graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(compiler->graph, id);
    if (tr_node_role(node) != role || (role == TR_ROLE_ENTER && !tr_attr_bool(node, "is_constant"))) continue;
    tr_plan_node_t *compiled = compiler->node_builds[id].compiled;
    tr_plan_frame_t *loop =
        &compiler->plan->frames[role == TR_ROLE_ENTER ? compiled->details->output_frame : compiled->details->frame];
    compiled->held = loop->held.count;
    TR_PUSH(&compiler->plan->arena, &loop->held, compiled);
    if (role == TR_ROLE_ENTER) loop->first_next_iteration = loop->held.count;
    if (role != TR_ROLE_EXIT) loop->first_exit = loop->held.count;
  }
}

// The edges are walked twice. The first pass counts them, and the second fills them in, once each node has room for its
// own.
static void add_edge(compiler_t *compiler, int32_t source, bool is_data, tr_edge_t edge) {
  node_build_t *node_build = &compiler->node_builds[source];
  tr_plan_node_t *from = node_build->compiled;
  if (!from) {  // The source is a loop's Merge, which does not run.
    const tr_node_t *merge = tr_graph_node(compiler->graph, source);
    for (int i = 0; i < merge->inputs.count; i++) add_edge(compiler, merge->inputs.items[i].node, is_data, edge);
  } else if (!from->edges) {
    from->edge_count++;
    from->data_edge_count += is_data;
  } else if (is_data) {
    ((tr_edge_t *)from->edges)[node_build->data_edge_count++] = edge;
  } else {
    ((tr_edge_t *)from->edges)[from->data_edge_count + node_build->control_edge_count++] = edge;
  }
}

// Returns how many control edges it made. A constant that does not run needs none, since there is nothing to wait for.
static uint32_t add_controls(compiler_t *compiler, const tr_ints_t *controls, const tr_node_t *consumer) {
  tr_role_t role = tr_node_role(consumer);
  tr_edge_t edge = {.activation = compiler->node_builds[consumer->id].activation,
                    .flags = role == TR_ROLE_MERGE || role == TR_ROLE_TRIGGER ? TR_EDGE_IGNORES_DEATH : 0};
  uint32_t count = 0;
  for (int i = 0; i < controls->count; i++) {
    const node_build_t *source = &compiler->node_builds[controls->items[i]];
    if ((source->constants && !source->compiled) ||
        tr_control_is_implied(compiler->graph, consumer, controls->items[i]))
      continue;
    add_edge(compiler, controls->items[i], false, edge);
    count++;
  }
  return count;
}

static void connect_inputs(compiler_t *compiler, const tr_node_t *node) {
  const node_build_t *node_build = &compiler->node_builds[node->id];
  tr_plan_frame_t *frame = &compiler->plan->frames[node_build->compiled->details->frame];
  tr_node_activation_t *activation = &frame->initial_activations[node_build->activation];
  bool is_merge = tr_node_role(node) == TR_ROLE_MERGE;
  activation->pending = add_controls(compiler, &node->controls, node) + is_merge;
  activation->undecided_inputs = 0;
  uint8_t flags = is_merge ? TR_EDGE_TO_MERGE : 0;
  if (tr_node_role(node) == TR_ROLE_EXIT && !node->controls.count) flags = TR_EDGE_TO_EXIT;
  for (int i = 0; i < node->inputs.count; i++) {
    tr_endpoint_t input = node->inputs.items[i];
    const tr_node_t *source = tr_graph_node(compiler->graph, input.node);
    int32_t slot = node_build->compiled->first_slot + i;
    if (compiler->node_builds[source->id].constants && !compiler->node_builds[source->id].compiled) {
      frame->initial_slots[slot] = compiler->node_builds[source->id].constants[input.port];
      frame->initial_slots[slot].flags |= TR_TENSOR_CONSTANT;
      activation->pending += add_controls(compiler, &source->controls, node);
      continue;
    }
    add_edge(
        compiler, source->id, true,
        (tr_edge_t){node_build->activation, slot, (uint16_t)input.port, tr_type_dtype(node->input_types[i]), flags});
    activation->pending += !is_merge;
    activation->undecided_inputs += is_merge && !tr_is_back_edge(source, node);
  }
}

static void connect_all(compiler_t *compiler) {
  for (int32_t id = 0; id < compiler->graph->nodes.count; id++) {
    if (compiler->node_builds[id].compiled) connect_inputs(compiler, tr_graph_node(compiler->graph, id));
  }
}

// An edge may skip its NextIteration only if it comes from a kernel, so that starting iterations never nests. It must
// also be the tensor's last use, since the loop may keep the tensor.
static bool may_skip_next_iteration(const tr_plan_t *plan, const tr_plan_node_t *node, const tr_edge_t *edge) {
  const tr_plan_frame_t *frame = &plan->frames[node->details->output_frame];
  const tr_plan_node_t *consumer = &frame->nodes[edge->activation];
  return node->role == TR_ROLE_KERNEL && edge->flags & TR_EDGE_IS_LAST_USE &&
         consumer->role == TR_ROLE_NEXT_ITERATION && !consumer->handles_references &&
         frame->initial_activations[edge->activation].pending == 1;
}

static void build_edges(compiler_t *compiler) {
  tr_plan_t *plan = compiler->plan;
  connect_all(compiler);
  size_t total = 0;
  for (int32_t i = 0; i < plan->node_count; i++) total += (size_t)plan->nodes[i].edge_count;
  tr_edge_t *edges = TR_ARENA_NEW(&plan->arena, tr_edge_t, total);
  for (int32_t i = 0; i < plan->node_count; edges += plan->nodes[i++].edge_count) plan->nodes[i].edges = edges;
  connect_all(compiler);

  int32_t *last_seen_in = TR_ARENA_NEW(compiler->graph->arena, int32_t, plan->max_output_count);  // By port.
  for (int32_t i = 0; i < plan->node_count; i++) {
    const tr_plan_node_t *node = &plan->nodes[i];
    bool is_invariant = node->role == TR_ROLE_ENTER && node->held >= 0;  // Its value serves every iteration.
    for (int32_t j = node->data_edge_count - 1; j >= 0 && !is_invariant; j--) {
      tr_edge_t *edge = (tr_edge_t *)&node->edges[j];
      if (last_seen_in[edge->port] != i + 1) edge->flags |= TR_EDGE_IS_LAST_USE;
      last_seen_in[edge->port] = i + 1;
      if (may_skip_next_iteration(plan, node, edge)) edge->flags |= TR_EDGE_TO_NEXT_ITERATION;
    }
  }
}

static tr_status_t compile(void *context) {
  compiler_t *compiler = context;
  const tr_graph_t *graph = compiler->graph;
  tr_plan_t *plan = compiler->plan;
  compiler->must_run = tr_choose_nodes_to_run(graph);
  lay_out_frames(compiler);
  for (int32_t id = 0; id < graph->nodes.count; id++)
    compiler->names[id] = tr_arena_strdup(&plan->arena, tr_str(tr_graph_node(graph, id)->name));
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    TR_TRY(tr_node_fault(tr_graph_node(graph, id), compile_node(compiler, tr_graph_node(graph, id))));
  }
  hold_all(compiler, TR_ROLE_ENTER);
  hold_all(compiler, TR_ROLE_NEXT_ITERATION);
  hold_all(compiler, TR_ROLE_EXIT);
  build_edges(compiler);
  const tr_plan_frame_t *root = &plan->frames[TR_ROOT_FRAME];
  for (int32_t i = 0; i < root->node_count; i++) {
    if (!root->initial_activations[i].pending) TR_PUSH(&plan->arena, &plan->sources, i);
  }
  tr_cost_model_init(plan);
  return TR_OK;
}

tr_status_t tr_plan_compile(const tr_graph_t *graph, const tr_plan_options_t *options, tr_plan_t **out_plan) {
  tr_plan_t *plan = *out_plan = TR_NEW(tr_plan_t);
  if (!plan) return tr_out_of_memory();
  plan->options = *options;
  plan->options.schedule = tr_schedule_with_defaults(options->schedule);
  if (!plan->options.max_parallel_nodes) plan->options.max_parallel_nodes = INT32_MAX;
  compiler_t compiler = {.graph = graph,
                         .plan = plan,
                         .node_builds = TR_ARENA_NEW(graph->arena, node_build_t, graph->nodes.count),
                         .names = TR_ARENA_NEW(graph->arena, const char *, graph->nodes.count)};
  TR_TRY(tr_frames_analyze(graph, &compiler.frames));
  return tr_arena_guard(&plan->arena, compile, &compiler);
}

void tr_plan_destroy(tr_plan_t *plan) {
  if (!plan) return;
  tr_execution_destroy_spares(plan);
  for (int32_t i = 0; i < plan->node_count; i++) {
    const tr_plan_node_t *node = &plan->nodes[i];
    if (node->details && node->details->owns_state) tr_kernel_destroy(node->def, node->state);
  }
  for (int32_t i = 0; i < plan->constants.count; i++) tr_tensor_release(plan->constants.items[i]);
  for (int32_t i = 0; i < plan->shared_constants.count; i++) tr_release((tr_object_t *)plan->shared_constants.items[i]);
  tr_arena_deinit(&plan->arena);
  tr_free(plan);
}

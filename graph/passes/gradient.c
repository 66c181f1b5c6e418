#include "graph/passes/gradient.h"

#include "graph/passes/call_nodes.h"
#include "graph/passes/derivatives.h"
#include "graph/passes/formula.h"
#include "graph/validate.h"

#define NO_GRADIENT ((tr_endpoint_t){-1, 0})

// What is known of one node of the forward pass.
typedef struct {
  int32_t next_input;  // For the search.
  bool is_seen;
  bool depends_on_args;
  tr_endpoint_t *gradients;  // By port; NULL until the first arrives.
} note_t;

typedef struct {
  tr_graph_t *graph;
  const tr_node_t *origin;
  int32_t first;  // The forward pass is the nodes from this one on. It starts with an Identity for each input.
  int32_t start;  // A node that runs after these.
  note_t *notes;
  tr_ints_t order;  // Each after its inputs.
} backprop_t;

static note_t *note_of(const backprop_t *backprop, int32_t id) { return &backprop->notes[id - backprop->first]; }

static void sort_from(backprop_t *backprop, int32_t root) {
  tr_arena_t *arena = backprop->graph->arena;
  tr_ints_t path = {0};
  if (!note_of(backprop, root)->is_seen) TR_PUSH(arena, &path, root);
  while (path.count) {
    const tr_node_t *node = tr_graph_node(backprop->graph, path.items[path.count - 1]);
    note_t *note = note_of(backprop, node->id);
    note->is_seen = true;
    if (note->next_input == node->inputs.count) {
      TR_PUSH(arena, &backprop->order, node->id);
      path.count--;
      continue;
    }
    int32_t source = node->inputs.items[note->next_input].node;
    if (note_of(backprop, source)->is_seen) {
      note->depends_on_args |= note_of(backprop, source)->depends_on_args;
      note->next_input++;
    } else {
      TR_PUSH(arena, &path, source);
    }
  }
}

static tr_dtype_t dtype_of(const backprop_t *backprop, tr_endpoint_t value) {
  return tr_type_dtype(tr_graph_type(backprop->graph, value));
}

// Builds a formula of two values, g and g1.
static tr_status_t combine(const backprop_t *backprop, const tr_node_t *forward, int32_t input, const char *formula,
                           tr_endpoint_t g, tr_endpoint_t g1, tr_endpoint_t *out_value) {
  tr_formula_scope_t scope = {backprop->graph, forward, (tr_endpoint_t[]){g, g1}, input, backprop->start};
  return tr_formula_build(&scope, formula, out_value);
}

static tr_status_t accumulate(backprop_t *backprop, tr_endpoint_t value, tr_endpoint_t gradient) {
  const tr_node_t *node = tr_graph_node(backprop->graph, value.node);
  note_t *note = note_of(backprop, value.node);
  if (!note->depends_on_args) return TR_OK;
  if (!node->op) return tr_error(TR_NOT_FOUND, "Op type not registered '%s' in Tryst", node->op_name);
  if (!note->gradients) {
    note->gradients = TR_ARENA_NEW(backprop->graph->arena, tr_endpoint_t, node->output_count);
    for (int32_t port = 0; port < node->output_count; port++) note->gradients[port] = NO_GRADIENT;
  }
  tr_endpoint_t *sum = &note->gradients[value.port];
  if (sum->node >= 0) return combine(backprop, node, 0, "AddN(g, g1)", *sum, gradient, sum);
  *sum = gradient;
  return TR_OK;
}

// The gradient of a variable's handle is that of its value, whose dtype only `dtype` tells.
static tr_status_t gradient_or_zeros(backprop_t *backprop, tr_endpoint_t value, tr_dtype_t dtype,
                                     tr_endpoint_t *out_gradient) {
  const tr_endpoint_t *gradients = note_of(backprop, value.node)->gradients;
  *out_gradient = gradients ? gradients[value.port] : NO_GRADIENT;
  if (out_gradient->node >= 0) return TR_OK;
  const char *formula = dtype_of(backprop, value) == TR_RESOURCE
                            ? tr_arena_printf(backprop->graph->arena, "ZerosLike(ReadVariableOp(g; dtype=%s))",
                                              tr_dtype_name(tr_dtype_in(dtype, TR_NUMBERS) ? dtype : TR_FLOAT))
                            : "ZerosLike(g)";
  return combine(backprop, backprop->origin, 0, formula, value, value, out_gradient);
}

static tr_status_t differentiate_call(backprop_t *backprop, const tr_node_t *node, const tr_endpoint_t *gradients) {
  tr_graph_t *graph = backprop->graph;
  int32_t count = node->inputs.count + node->output_count;
  tr_type_t *types = TR_ARENA_NEW(graph->arena, tr_type_t, count);
  tr_type_t *result_types = TR_ARENA_NEW(graph->arena, tr_type_t, node->inputs.count);
  for (int32_t i = 0; i < node->inputs.count; i++) {
    types[i] = node->input_types[i];
    result_types[i] = types[i] == TR_RESOURCE ? dtype_of(backprop, gradients[0]) : types[i];
  }
  for (int32_t i = 0; i < node->output_count; i++) types[node->inputs.count + i] = dtype_of(backprop, gradients[i]);
  tr_node_t *inner = tr_graph_add_caller(graph, node, "SymbolicGradient", tr_node_callee(graph, node),
                                         (tr_types_t){types, count}, (tr_types_t){result_types, node->inputs.count});
  for (int32_t i = 0; i < node->inputs.count; i++) tr_node_add_input(graph, inner, node->inputs.items[i]);
  for (int32_t i = 0; i < node->output_count; i++) tr_node_add_input(graph, inner, gradients[i]);
  for (int32_t i = 0; i < node->inputs.count; i++)
    TR_TRY(accumulate(backprop, node->inputs.items[i], tr_output(inner, i)));
  return TR_OK;
}

static const char *formula_for(const tr_derivative_t *derivative, const tr_node_t *node, int32_t input) {
  if (derivative->of_each) return input < tr_arg_length(node, node->op->inputs.items) ? derivative->of_each : NULL;
  return input < (int32_t)TR_COUNT_OF(derivative->of_input) ? derivative->of_input[input] : NULL;
}

static tr_status_t differentiate_op(backprop_t *backprop, const tr_node_t *node, const tr_endpoint_t *gradients) {
  const tr_derivative_t *derivative = tr_derivative_find(node->op_name);
  if (!derivative) return tr_error(TR_UNIMPLEMENTED, "SymbolicGradient has no gradient for op '%s'", node->op_name);
  for (int32_t i = 0; i < node->inputs.count; i++) {
    const char *formula = formula_for(derivative, node, i);
    if (!formula || !note_of(backprop, node->inputs.items[i].node)->depends_on_args) continue;
    if (strcmp(formula, "g") != 0 && tr_dtype_in(node->input_types[i], TR_COMPLEXES))
      return tr_error(TR_UNIMPLEMENTED, "SymbolicGradient has no gradient for op '%s' of complex values",
                      node->op_name);
    tr_endpoint_t value;
    TR_TRY(
        tr_formula_build(&(tr_formula_scope_t){backprop->graph, node, gradients, i, backprop->start}, formula, &value));
    if (derivative->broadcasts) {
      TR_TRY(combine(backprop, node, i, "Reshape(Sum(g, BroadcastGradientArgs(Shape(x), Shape(g))), Shape(x))", value,
                     value, &value));
    }
    TR_TRY(accumulate(backprop, node->inputs.items[i], value));
  }
  return TR_OK;
}

static tr_status_t propagate(backprop_t *backprop) {
  for (int32_t i = backprop->order.count - 1; i >= 0; i--) {
    const tr_node_t *node = tr_graph_node(backprop->graph, backprop->order.items[i]);
    tr_endpoint_t *gradients = note_of(backprop, node->id)->gradients;
    if (!gradients) continue;
    for (int32_t port = 0; port < node->output_count; port++)
      TR_TRY(gradient_or_zeros(backprop, tr_output(node, port), TR_FLOAT, &gradients[port]));
    TR_TRY((tr_node_role(node) == TR_ROLE_CALL ? differentiate_call : differentiate_op)(backprop, node, gradients));
  }
  return TR_OK;
}

// `inputs` are the function's arguments, and then the gradients of its results.
// TensorFlow runs a gradient within a kernel, and so with all the side effects of the function's body.
static tr_status_t run_forward_and_back(backprop_t *backprop, const Tensorflow__NameAttrList *function,
                                        const tr_endpoint_t *inputs, tr_inlined_t *out_inlined) {
  tr_graph_t *graph = backprop->graph;
  const tr_node_t *origin = backprop->origin;
  int32_t arg_count;
  tr_node_t *call;
  TR_TRY(tr_graph_add_call(graph, origin, function, &call, &arg_count));
  TR_REQUIRE(origin->inputs.count == arg_count + call->output_count && origin->output_count == arg_count,
             "'%s' has %d arguments and %d results, so its gradient cannot have %d and %d", function->name, arg_count,
             call->output_count, origin->inputs.count, origin->output_count);
  for (int32_t i = 0; i < arg_count; i++) tr_node_add_input(graph, call, inputs[i]);
  TR_TRY(tr_node_check_inputs(graph, call, arg_count));
  int32_t done = backprop->start;
  tr_inlined_t forward = {.results = TR_ARENA_NEW(graph->arena, tr_endpoint_t, call->output_count)};
  for (int32_t i = 0; i < call->output_count; i++) forward.results[i] = tr_output(call, i);
  if (call->op->function) {
    TR_TRY(tr_graph_inline(
        graph, &(tr_invocation_t){origin, function, inputs, arg_count, {&backprop->start, 1, 0}, TR_RUNS_STATEFUL},
        &forward));
    done = forward.done;
    // The node was needed only to infer the types, and will be pruned.
    call->op = tr_ops_find(graph->ops, call->op_name = "NoOp");
  }

  backprop->notes = TR_ARENA_NEW(graph->arena, note_t, graph->nodes.count - backprop->first);
  for (int32_t i = 0; i < arg_count; i++)
    *note_of(backprop, inputs[i].node) = (note_t){.is_seen = true, .depends_on_args = true};
  for (int32_t i = 0; i < call->output_count; i++) {
    sort_from(backprop, forward.results[i].node);
    TR_TRY(accumulate(backprop, forward.results[i], inputs[arg_count + i]));
  }
  TR_TRY(propagate(backprop));
  *out_inlined = (tr_inlined_t){origin->op, TR_ARENA_NEW(graph->arena, tr_endpoint_t, arg_count), arg_count, done};
  for (int32_t i = 0; i < arg_count; i++) {
    tr_endpoint_t gradient;
    TR_TRY(gradient_or_zeros(backprop, inputs[i], origin->output_types[i], &gradient));
    tr_node_t *identity =
        tr_graph_add_typed(graph, origin, "output", "Identity", dtype_of(backprop, gradient), gradient);
    tr_node_add_control(graph, identity, done);
    out_inlined->results[i] = tr_output(identity, 0);
  }
  return TR_OK;
}

tr_status_t tr_graph_differentiate(tr_graph_t *graph, const tr_node_t *node, tr_inlined_t *out_inlined) {
  Tensorflow__NameAttrList function = *tr_node_attr(node, "f")->func;
  const char *custom = tr_library_find_gradient(graph->library, function.name);
  if (custom) {
    function.name = (char *)custom;
    tr_invocation_t invocation = {node,           &function,       node->inputs.items, node->inputs.count,
                                  node->controls, TR_RUNS_STATEFUL};
    return tr_graph_inline(graph, &invocation, out_inlined);
  }
  backprop_t backprop = {.graph = graph, .origin = node, .first = graph->nodes.count};
  tr_node_t *start = tr_graph_add_no_op(graph, node, "start");
  backprop.start = start->id;
  tr_endpoint_t *inputs = TR_ARENA_NEW(graph->arena, tr_endpoint_t, node->inputs.count);
  for (int32_t i = 0; i < node->inputs.count; i++) {
    tr_node_t *identity =
        tr_graph_add_typed(graph, node, "input", "Identity", node->input_types[i], node->inputs.items[i]);
    identity->follows_input = true;
    tr_node_add_controls_of(graph, identity, node);
    tr_node_add_control(graph, start, identity->id);
    inputs[i] = tr_output(identity, 0);
  }
  return run_forward_and_back(&backprop, &function, inputs, out_inlined);
}

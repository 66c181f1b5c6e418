#include "graph/passes/lower.h"

#include "graph/passes/call_nodes.h"
#include "graph/passes/call_semantics.h"
#include "graph/passes/composites.h"
#include "graph/passes/gradient.h"
#include "graph/passes/prune.h"
#include "graph/validate.h"

enum { MAX_INLINED_DEPTH = 100 };

// The functions whose bodies a node came from, innermost first.
typedef struct call_stack {
  const tr_op_t *function;
  tr_call_scope_t scope;
  const struct call_stack *outer;
  int depth;
} call_stack_t;

typedef struct {
  const call_stack_t *origin;
  const tr_endpoint_t *results;  // What the outputs of a lowered node have become.
  bool is_target;
  bool is_fetched;
  bool is_read;     // A node other than a fetch reads it.
  bool is_awaited;  // A control edge waits for it.
  tr_call_semantics_t semantics;
} note_t;

typedef struct {
  tr_graph_t *graph;
  TR_VECTOR(note_t) notes;  // By node.
} lowering_t;

static void note_new_nodes(lowering_t *lowering, const call_stack_t *origin) {
  while (lowering->notes.count < lowering->graph->nodes.count) {
    TR_PUSH(lowering->graph->arena, &lowering->notes, (note_t){.origin = origin});
  }
}

static void note_edges(lowering_t *lowering, int32_t first) {
  for (int32_t id = first; id < lowering->graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(lowering->graph, id);
    for (int32_t i = 0; i < node->inputs.count; i++)
      lowering->notes.items[node->inputs.items[i].node].is_read |= tr_node_role(node) != TR_ROLE_RETVAL;
    for (int32_t i = 0; i < node->controls.count; i++) lowering->notes.items[node->controls.items[i]].is_awaited = true;
  }
}

static tr_call_scope_t scope_of(const note_t *note) {
  return note->origin ? note->origin->scope : (tr_call_scope_t){0};
}

static tr_must_run_t must_run_of(const lowering_t *lowering, const tr_node_t *node) {
  return lowering->notes.items[node->id].semantics.must_run;
}

static bool is_within(const call_stack_t *origin, const char *function_name) {
  while (origin && strcmp(origin->function->name, function_name) != 0) origin = origin->outer;
  return origin != NULL;
}

// Leaves the call to be made at run time.
static tr_status_t defer(tr_graph_t *graph, const tr_invocation_t *invocation, tr_inlined_t *out_inlined) {
  tr_node_t *call;
  int32_t arg_count;
  TR_TRY(tr_graph_add_call(graph, invocation->caller, invocation->function, &call, &arg_count));
  const tr_op_t *function = call->op;
  tr_node_t *caller = tr_graph_add_caller(graph, invocation->caller, "_Call", invocation->function,
                                          (tr_types_t){call->input_types, arg_count},
                                          (tr_types_t){call->output_types, call->output_count});
  tr_node_change_op(graph, call, "NoOp");  // The node was needed only to infer the types, and will be pruned.
  for (int32_t i = 0; i < invocation->arg_count; i++) tr_node_add_input(graph, caller, invocation->args[i]);
  tr_node_add_controls_of(graph, caller, &(tr_node_t){.controls = invocation->controls});
  tr_endpoint_t *results = TR_ARENA_NEW(graph->arena, tr_endpoint_t, caller->output_count);
  for (int32_t i = 0; i < caller->output_count; i++) results[i] = tr_output(caller, i);
  *out_inlined = (tr_inlined_t){function, results, caller->output_count, caller->id};
  return tr_node_check_inputs(graph, caller, arg_count);
}

// Expands one call. If the invocation has no function, the caller is a SymbolicGradient. Checks the results against
// `types`, unless that is NULL.
static tr_status_t invoke(lowering_t *lowering, const tr_invocation_t *invocation, const tr_type_t *types,
                          int32_t count, tr_inlined_t *out_inlined) {
  tr_graph_t *graph = lowering->graph;
  const call_stack_t *outer = lowering->notes.items[invocation->caller->id].origin;
  bool is_too_deep = outer && outer->depth >= MAX_INLINED_DEPTH;
  note_new_nodes(lowering, outer);
  if (!invocation->function) {
    TR_REQUIRE(!is_too_deep, "gradients are nested more than %d deep", MAX_INLINED_DEPTH);
    TR_TRY(tr_graph_differentiate(graph, invocation->caller, out_inlined));
  } else if (is_too_deep || is_within(outer, invocation->function->name)) {
    TR_TRY(defer(graph, invocation, out_inlined));
  } else {
    TR_TRY(tr_graph_inline(graph, invocation, out_inlined));
  }
  const note_t *note = &lowering->notes.items[invocation->caller->id];
  int32_t first = lowering->notes.count;
  tr_call_scope_t scope =
      tr_call_scope_enter(graph, invocation->caller, scope_of(note), note->semantics, out_inlined->function, first);
  call_stack_t origin = {out_inlined->function, scope, outer, outer ? outer->depth + 1 : 1};
  note_new_nodes(lowering, tr_arena_copy(graph->arena, &origin, sizeof origin));
  note_edges(lowering, first);

  const char *name = out_inlined->function->name;
  TR_REQUIRE(out_inlined->result_count == count, "function '%s' returns %d tensors, not %d", name,
             out_inlined->result_count, count);
  for (int32_t i = 0; types && i < count; i++) {
    tr_dtype_t dtype = tr_graph_type(graph, out_inlined->results[i]);
    TR_REQUIRE(dtype == tr_type_dtype(types[i]), "result %d of function '%s' is %s, not %s", i, name,
               tr_dtype_name(dtype), tr_dtype_name(tr_type_dtype(types[i])));
  }
  return TR_OK;
}

// Turns a lowered node into a NoOp, which the control edges from it still wait for. If the node is a target, all its
// results are computed even though nobody reads them. If one of its results is fetched, the step also waits for the
// others.
static void replace(lowering_t *lowering, tr_node_t *node, const tr_endpoint_t *results, int32_t done) {
  tr_graph_t *graph = lowering->graph;
  note_new_nodes(lowering, lowering->notes.items[node->id].origin);
  note_t *note = &lowering->notes.items[node->id];
  note->results = results;
  tr_node_change_op(graph, node, "NoOp");
  node->inputs.count = node->controls.count = node->controls.capacity = 0;
  tr_node_add_control(graph, node, done);
  if (note->is_fetched) TR_PUSH(graph->arena, &graph->roots, node->id);
  for (int32_t i = 0; i < node->output_count; i++) {
    if (note->semantics.awaits_results || note->is_fetched) tr_node_add_control(graph, node, results[i].node);
    if (!note->is_target) continue;
    lowering->notes.items[results[i].node].is_target = true;
    TR_PUSH(graph->arena, &graph->roots, results[i].node);
  }
}

static tr_status_t lower_call(lowering_t *lowering, tr_node_t *node) {
  Tensorflow__NameAttrList *callee = tr_node_role(node) == TR_ROLE_CALL ? tr_node_callee(lowering->graph, node) : NULL;
  tr_invocation_t invocation = {
      node, callee, node->inputs.items, node->inputs.count, node->controls, must_run_of(lowering, node)};
  tr_inlined_t body;
  TR_TRY(invoke(lowering, &invocation, node->output_types, node->output_count, &body));
  replace(lowering, node, body.results, body.done);
  return TR_OK;
}

static tr_node_t *add_switch(tr_graph_t *graph, const tr_node_t *origin, tr_dtype_t dtype, tr_endpoint_t data,
                             tr_endpoint_t predicate) {
  tr_node_t *node = tr_graph_add_typed(graph, origin, "switch", "Switch", dtype, data);
  tr_node_add_input(graph, node, predicate);
  return node;
}

static tr_status_t add_predicate(tr_graph_t *graph, const tr_node_t *origin, tr_dtype_t dtype, tr_endpoint_t value,
                                 tr_endpoint_t *out_predicate) {
  if (!tr_ops_find(graph->ops, "ToBool")) return tr_error(TR_NOT_FOUND, "Op type not registered 'ToBool'");
  *out_predicate = tr_output(tr_graph_add_typed(graph, origin, "predicate", "ToBool", dtype, value), 0);
  return TR_OK;
}

// Runs branch i where output i of `selector` is live, and merges what the branches return.
static tr_status_t lower_branches(lowering_t *lowering, tr_node_t *node, tr_node_t *selector,
                                  Tensorflow__NameAttrList *const *branches) {
  tr_graph_t *graph = lowering->graph;
  tr_must_run_t must_run = must_run_of(lowering, node);
  tr_node_add_controls_of(graph, selector, node);
  tr_dtype_t pivot_dtype = selector->output_types[0];
  tr_node_t *done = tr_graph_add_merge(graph, node, pivot_dtype, selector->output_count);
  tr_endpoint_t *results = TR_ARENA_NEW(graph->arena, tr_endpoint_t, node->output_count);
  for (int32_t i = 0; i < node->output_count; i++) {
    results[i] = tr_output(tr_graph_add_merge(graph, node, node->output_types[i], selector->output_count), 0);
  }
  for (int32_t branch = 0; branch < selector->output_count; branch++) {
    tr_node_t *pivot = tr_graph_add_typed(graph, node, "pivot", "Identity", pivot_dtype, tr_output(selector, branch));
    tr_invocation_t invocation = {
        node, branches[branch], node->inputs.items + 1, node->inputs.count - 1, {&pivot->id, 1, 0}, must_run};
    tr_inlined_t body;
    TR_TRY(invoke(lowering, &invocation, node->output_types, node->output_count, &body));
    for (int32_t i = 0; i < node->output_count; i++)
      tr_node_add_input(graph, tr_graph_node(graph, results[i].node), body.results[i]);
    tr_node_t *finished = tr_graph_add_typed(graph, node, "finished", "Identity", pivot_dtype, tr_output(pivot, 0));
    tr_node_add_control(graph, finished, body.done);
    tr_node_add_input(graph, done, tr_output(finished, 0));
  }
  replace(lowering, node, results, done->id);
  return TR_OK;
}

static tr_status_t lower_if(lowering_t *lowering, tr_node_t *node) {
  tr_endpoint_t predicate;
  TR_TRY(add_predicate(lowering->graph, node, node->input_types[0], node->inputs.items[0], &predicate));
  Tensorflow__NameAttrList *branches[] = {tr_node_attr(node, "else_branch")->func,
                                          tr_node_attr(node, "then_branch")->func};
  return lower_branches(lowering, node, add_switch(lowering->graph, node, TR_BOOL, predicate, predicate), branches);
}

static tr_status_t lower_case(lowering_t *lowering, tr_node_t *node) {
  tr_graph_t *graph = lowering->graph;
  const tr_attr_list_t *branches = tr_attr_list(node, "branches");
  TR_REQUIRE(branches->n_func <= TR_MAX_NODE_OUTPUTS, "it has more than the limit of %d branches", TR_MAX_NODE_OUTPUTS);
  tr_node_t *selector = tr_graph_add_beside(graph, node, "switch", "_SwitchN");
  tr_node_set_dtype(graph, selector, "T", TR_INT32);
  tr_node_set_int(graph, selector, "num_outs", (int64_t)branches->n_func);
  tr_node_add_input(graph, selector, node->inputs.items[0]);
  tr_node_add_input(graph, selector, node->inputs.items[0]);
  tr_node_seal(graph, selector);
  return lower_branches(lowering, node, selector, branches->func);
}

// The loop variables of a While that is being lowered. After the node's own variables comes an extra one, the token. It
// marks the start of each iteration, and orders the side effects of the iterations.
typedef struct {
  tr_node_t *node;
  int32_t token;
  tr_must_run_t must_run;
  const bool *is_invariant;
  tr_endpoint_t *at_start;  // As the condition sees them: from a Merge, or a constant Enter.
  tr_endpoint_t *in_body;
  tr_endpoint_t *results;
} loop_t;

static bool varies(const loop_t *loop, int32_t i) { return i == loop->token || !loop->is_invariant[i]; }

static tr_dtype_t dtype_of(const loop_t *loop, int32_t i) {
  return i == loop->token ? TR_BOOL : loop->node->input_types[i];
}

static void enter_loop(tr_graph_t *graph, loop_t *loop) {
  tr_node_t *node = loop->node;
  tr_node_t *token = tr_graph_add_token(graph, node, "token");
  tr_node_add_controls_of(graph, token, node);
  for (int32_t i = 0; i < loop->token; i++) {
    tr_node_t *identity =
        tr_graph_add_typed(graph, node, "input", "Identity", dtype_of(loop, i), node->inputs.items[i]);
    identity->follows_input = true;
    // The first input gives the token its frame, and makes the whole loop dead if it is.
    if (i == 0 || loop->must_run != TR_RUNS_NO_MORE) tr_node_add_control(graph, token, identity->id);
    loop->results[i] = tr_output(identity, 0);
  }
  loop->results[loop->token] = tr_output(token, 0);
  for (int32_t i = 0; i <= loop->token; i++) {
    tr_node_t *enter = tr_graph_add_enter(graph, node, dtype_of(loop, i), loop->results[i], node->name,
                                          tr_attr_int(node, "parallel_iterations"), !varies(loop, i));
    loop->at_start[i] = loop->in_body[i] = tr_output(enter, 0);
    if (!varies(loop, i)) continue;
    tr_node_t *merge = tr_graph_add_merge(graph, node, dtype_of(loop, i), 2);
    tr_node_add_input(graph, merge, tr_output(enter, 0));
    loop->at_start[i] = tr_output(merge, 0);
  }
}

static void add_exits(tr_graph_t *graph, loop_t *loop, tr_endpoint_t predicate) {
  tr_node_t *loop_cond = tr_graph_add_beside(graph, loop->node, "LoopCond", "LoopCond");
  tr_node_add_input(graph, loop_cond, predicate);
  tr_node_seal(graph, loop_cond);
  for (int32_t i = loop->token; i >= 0; i--) {
    tr_node_t *result;
    if (varies(loop, i)) {
      tr_node_t *fork = add_switch(graph, loop->node, dtype_of(loop, i), loop->at_start[i], tr_output(loop_cond, 0));
      loop->in_body[i] = tr_output(fork, 1);
      result = tr_graph_add_typed(graph, loop->node, "exit", "Exit", dtype_of(loop, i), tr_output(fork, 0));
    } else {
      result = tr_graph_add_typed(graph, loop->node, "output", "Identity", dtype_of(loop, i), loop->results[i]);
      result->follows_input = true;
      tr_node_add_control(graph, result, loop->results[loop->token].node);
    }
    loop->results[i] = tr_output(result, 0);
  }
}

static tr_status_t lower_while(lowering_t *lowering, tr_node_t *node) {
  tr_graph_t *graph = lowering->graph;
  int32_t count = node->inputs.count;
  const tr_op_t *function;
  TR_TRY(tr_graph_find_function(graph, tr_node_attr(node, "body")->func, &function));
  loop_t loop = {node,
                 count,
                 must_run_of(lowering, node),
                 tr_function_find_invariants(graph->arena, function, count),
                 TR_ARENA_NEW(graph->arena, tr_endpoint_t, count + 1),
                 TR_ARENA_NEW(graph->arena, tr_endpoint_t, count + 1),
                 TR_ARENA_NEW(graph->arena, tr_endpoint_t, count + 1)};
  enter_loop(graph, &loop);

  tr_invocation_t test = {node,  tr_node_attr(node, "cond")->func,   loop.at_start,
                          count, {&loop.at_start[count].node, 1, 0}, loop.must_run};
  tr_inlined_t inlined;
  TR_TRY(invoke(lowering, &test, NULL, 1, &inlined));
  tr_endpoint_t predicate;
  TR_TRY(add_predicate(graph, node, tr_graph_type(graph, inlined.results[0]), inlined.results[0], &predicate));
  add_exits(graph, &loop, predicate);

  tr_node_t *pivot = tr_graph_add_typed(graph, node, "pivot", "Identity", TR_BOOL, loop.in_body[count]);
  tr_invocation_t body = {node,         tr_node_attr(node, "body")->func, loop.in_body, count, {&pivot->id, 1, 0},
                          loop.must_run};
  TR_TRY(invoke(lowering, &body, node->input_types, count, &inlined));
  for (int32_t i = 0; i <= count; i++) {
    if (!varies(&loop, i)) continue;
    tr_endpoint_t value = i == count ? tr_output(pivot, 0) : inlined.results[i];
    tr_node_t *next = tr_graph_add_typed(graph, node, "next", "NextIteration", dtype_of(&loop, i), value);
    if (i == count) tr_node_add_control(graph, next, inlined.done);
    tr_node_add_input(graph, tr_graph_node(graph, loop.at_start[i].node), tr_output(next, 0));
  }
  replace(lowering, node, loop.results, loop.results[count].node);
  return TR_OK;
}

static tr_status_t lower_composite(lowering_t *lowering, tr_node_t *node) {
  const tr_endpoint_t *results;
  TR_TRY(tr_graph_decompose(lowering->graph, node, &results));
  if (results) replace(lowering, node, results, results[0].node);
  return TR_OK;
}

static tr_status_t lower_node(lowering_t *lowering, tr_node_t *node) {
  note_t *note = &lowering->notes.items[node->id];
  note->semantics = tr_node_calls_function(node) ? tr_call_semantics_choose(lowering->graph, node, scope_of(note),
                                                                            note->is_awaited || !note->is_read)
                                                 : (tr_call_semantics_t){.awaits_results = true};
  switch (tr_node_role(node)) {
    case TR_ROLE_CALL:
    case TR_ROLE_GRADIENT: return lower_call(lowering, node);
    case TR_ROLE_IF: return lower_if(lowering, node);
    case TR_ROLE_CASE: return lower_case(lowering, node);
    case TR_ROLE_WHILE: return lower_while(lowering, node);
    default: return lower_composite(lowering, node);
  }
}

// Makes the consumers of lowered nodes read their results. Until now each lowered node has kept its output types,
// because the calls that were lowered after it needed them.
static void redirect_consumers(const lowering_t *lowering) {
  tr_graph_t *graph = lowering->graph;
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    if (lowering->notes.items[id].results) node->output_count = 0;
    for (int i = 0; i < node->inputs.count; i++) {
      tr_endpoint_t *input = &node->inputs.items[i];
      const tr_endpoint_t *results = lowering->notes.items[input->node].results;
      if (results) *input = results[input->port];
    }
  }
}

static void note_roots(lowering_t *lowering) {
  const tr_graph_t *graph = lowering->graph;
  for (int32_t i = 0; i < graph->roots.count; i++) {
    const tr_node_t *root = tr_graph_node(graph, graph->roots.items[i]);
    lowering->notes.items[root->id].is_target = !root->is_whole_call;
    if (tr_node_role(root) != TR_ROLE_RETVAL) continue;
    const tr_node_t *source = tr_graph_input_node(graph, root, 0);
    if (!source->is_whole_call && source->output_count > 1) lowering->notes.items[source->id].is_fetched = true;
  }
}

tr_status_t tr_graph_lower(tr_graph_t *graph, bool *out_changed) {
  int32_t original_count = graph->nodes.count;
  lowering_t lowering = {graph, {TR_ARENA_NEW(graph->arena, note_t, original_count), original_count, original_count}};
  note_roots(&lowering);
  note_edges(&lowering, 0);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    TR_TRY(tr_node_fault(node, lower_node(&lowering, node)));
  }
  *out_changed = graph->nodes.count > original_count;
  if (!*out_changed) return TR_OK;
  redirect_consumers(&lowering);
  return tr_graph_prune(graph);
}

#include "graph/passes/call_semantics.h"

#include "graph/passes/call_nodes.h"
#include "graph/passes/effects.h"

#define PARTITIONED_ATTR "_lower_as_multi_device_function"

static bool is_marked(const tr_node_t *node, const char *attr_name) {
  const tr_attr_t *mark = tr_node_optional_attr(node, attr_name, TR_ATTR_KIND(B));
  return mark && mark->b;
}

void tr_node_mark_as_partitioned_call(tr_graph_t *graph, tr_node_t *call) {
  tr_node_set_bool(graph, call, PARTITIONED_ATTR, true);
}

static bool is_partitioned(const tr_node_t *call) { return !call->op->function || is_marked(call, PARTITIONED_ATTR); }

static const tr_call_semantics_t by_kernel = {TR_RUNS_STATEFUL, .runs_separately = true, .awaits_results = true};

static bool is_inlined_by_grappler(const tr_graph_t *graph, const tr_node_t *call, const tr_op_t *function,
                                   tr_call_scope_t scope, bool is_awaited) {
  if (call->is_whole_call || graph->is_past_grappler || scope.is_past_grappler) return false;
  tr_awaited_part_t awaited = is_partitioned(call) ? TR_AWAITS_CONTROL_OUTPUTS : TR_AWAITS_RESULTS;
  return tr_function_effects_are_awaited(graph, function, is_awaited ? awaited : TR_AWAITS_NOTHING);
}

static tr_call_semantics_t choose_for_call(tr_graph_t *graph, const tr_node_t *call, tr_call_scope_t scope,
                                           bool is_awaited) {
  const tr_op_t *function = tr_library_find(graph->library, tr_node_callee(graph, call)->name);
  tr_call_semantics_t inlined = {TR_RUNS_ARGUMENTS, .awaits_results = !is_partitioned(call)};
  if (!function || scope.kind == TR_IN_EAGER_CALL) return inlined;
  if (is_inlined_by_grappler(graph, call, function, scope, is_awaited)) {
    // When Grappler inlines a Defun, side effects in its loops and branches that nothing waits for may be lost. Whether
    // they are depends on the order of Grappler's passes, so Tryst always keeps them.
    bool has_effects = !is_partitioned(call) && !tr_function_effects_are_awaited(graph, function, TR_AWAITS_NOTHING);
    if (has_effects || scope.kind == TR_IN_KERNEL) inlined.must_run = TR_RUNS_STATEFUL;
    return inlined;
  }
  if (!is_partitioned(call)) return by_kernel;
  // All results of a whole call are fetched anyway.
  return (tr_call_semantics_t){call->is_whole_call ? TR_RUNS_ARGUMENTS : TR_RUNS_RESULTS, .runs_separately = true,
                               .awaits_results = true};
}

tr_call_semantics_t tr_call_semantics_choose(tr_graph_t *graph, const tr_node_t *node, tr_call_scope_t scope,
                                             bool is_awaited) {
  static const tr_call_semantics_t in_kernel = {TR_RUNS_STATEFUL, .awaits_results = true};
  tr_role_t role = tr_node_role(node);
  if (role == TR_ROLE_CALL) return choose_for_call(graph, node, scope, is_awaited);
  if (role == TR_ROLE_GRADIENT) return in_kernel;
  if (!is_marked(node, "_lower_using_switch_merge")) return by_kernel;
  return scope.kind == TR_IN_KERNEL ? in_kernel
                                    : (tr_call_semantics_t){TR_RUNS_NO_MORE, .awaits_results = role == TR_ROLE_WHILE};
}

// The name of an inlined node starts with the names of the caller and of the function. The name of its random stream
// has `instance` in place of that prefix.
static void name_streams(tr_graph_t *graph, const tr_node_t *caller, const tr_op_t *function, const char *instance,
                         int32_t first) {
  size_t prefix_size = strlen(caller->name) + 1 + strlen(function->name);
  for (int32_t id = first; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    if (!tr_op_is_random(node->op) && !tr_node_calls_function(node)) continue;
    const char *name = node->name + TR_MIN(prefix_size, strlen(node->name));
    tr_node_set_string(graph, node, TR_INSTANCE_ATTR, tr_arena_printf(graph->arena, "%s%s", instance, name));
  }
}

// A function that runs separately has one instance in each plan, which all its calls share.
tr_call_scope_t tr_call_scope_enter(tr_graph_t *graph, const tr_node_t *caller, tr_call_scope_t scope,
                                    tr_call_semantics_t semantics, const tr_op_t *function, int32_t first) {
  const tr_attr_t *site = tr_node_optional_attr(caller, TR_INSTANCE_ATTR, TR_ATTR_KIND(S));
  if (semantics.runs_separately) {
    scope.is_past_grappler |= scope.kind == TR_IN_EAGER_CALL;
    scope.kind = caller->is_whole_call ? TR_IN_EAGER_CALL : TR_IN_GRAPH;
    scope.instance = caller->is_whole_call || function->attrs.count ? NULL : function->name;
  } else if (site) {
    scope.instance = tr_arena_printf(graph->arena, "%.*s/%s", TR_STR_ARGS(tr_str_of_bytes(site->s)), function->name);
  }
  if (semantics.must_run == TR_RUNS_STATEFUL) scope.kind = TR_IN_KERNEL;
  if (scope.instance) name_streams(graph, caller, function, scope.instance, first);
  return scope;
}

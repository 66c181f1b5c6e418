#include "executor/elide.h"

#include "executor/kernel.h"

// A constant does not run as a node. Its value lies ready in its consumers' slots, and they take over its control
// inputs. With more control inputs than this, it is cheaper to run it.
enum { MAX_INHERITED_CONTROLS = 2 };

enum { MAX_SEARCHED_INPUTS = 4 };

bool tr_node_is_constant(const tr_node_t *node) {
  if (tr_node_role(node) != TR_ROLE_KERNEL) return tr_node_role(node) == TR_ROLE_CONST;
  const tr_kernel_def_t *def = node->op->kernel;
  if (def->varies && def->varies(node)) return false;
  return def->flags & TR_KERNEL_CONSTANT && node->output_count && !tr_type_is_ref(node->output_types[0]);
}

// A loop's Merge gets exactly one input in each iteration, from its Enter or from its NextIteration. So those two can
// take over its edges.
static bool is_loop_merge(const tr_graph_t *graph, const tr_node_t *node) {
  if (!tr_node_is(node, "Merge") || node->inputs.count != 2 || node->controls.count) return false;
  const tr_node_t *enter = tr_graph_input_node(graph, node, 0);
  return tr_node_is(enter, "Enter") && !tr_attr_bool(enter, "is_constant") &&
         tr_node_is(tr_graph_input_node(graph, node, 1), "NextIteration");
}

// A pivot is an Identity of a Switch's output, on which the nodes of a branch have control edges.
static bool is_pivot(const tr_graph_t *graph, const tr_node_t *node) {
  return tr_node_is(node, "Identity") && !node->controls.count &&
         tr_node_is(tr_graph_input_node(graph, node, 0), "Switch");
}

bool tr_control_is_implied(const tr_graph_t *graph, const tr_node_t *node, int32_t control) {
  const tr_node_t *source = tr_graph_node(graph, control);
  for (int i = 0; tr_node_role(node) != TR_ROLE_MERGE && i < TR_MIN(node->inputs.count, MAX_SEARCHED_INPUTS); i++) {
    const tr_endpoint_t *input = &node->inputs.items[i];
    if (input->node == control && !tr_node_is_constant(source)) return true;
    if (is_pivot(graph, source) && memcmp(input, source->inputs.items, sizeof *input) == 0) return true;
  }
  return false;
}

static void require_controls(const tr_graph_t *graph, bool *must_run, const tr_ints_t *controls,
                             const tr_node_t *consumer) {
  for (int i = 0; i < controls->count; i++) {
    const tr_node_t *source = tr_graph_node(graph, controls->items[i]);
    bool needs_edge = tr_node_is_constant(source) ? source->controls.count > 0 : is_pivot(graph, source);
    must_run[source->id] |= needs_edge && !tr_control_is_implied(graph, consumer, source->id);
  }
}

// Constants, pivots and the Merges of loops run only if a consumer needs them as nodes, so consumers are decided first.
const bool *tr_choose_nodes_to_run(const tr_graph_t *graph) {
  bool *must_run = TR_ARENA_NEW(graph->arena, bool, graph->nodes.count);
  for (int32_t id = graph->nodes.count - 1; id >= 0; id--) {
    const tr_node_t *node = tr_graph_node(graph, id);
    must_run[id] |= tr_node_is_constant(node) ? node->controls.count > MAX_INHERITED_CONTROLS
                                              : !is_pivot(graph, node) && !is_loop_merge(graph, node);
    if (!must_run[id]) continue;
    require_controls(graph, must_run, &node->controls, node);
    for (int i = 0; i < node->inputs.count; i++) {
      const tr_node_t *source = tr_graph_input_node(graph, node, i);
      if (tr_node_is_constant(source)) require_controls(graph, must_run, &source->controls, node);
      must_run[source->id] |= tr_node_is_constant(source) ? tr_node_role(node) == TR_ROLE_MERGE
                                                          : is_pivot(graph, source) || node->inputs.items[i].port;
    }
  }
  return must_run;
}

#include "services/eager/stock_import.h"

#include "graph/passes/inline.h"
#include "graph/passes/lower.h"
#include "graph/passes/prune.h"
#include "graph/passes/roots.h"
#include "graph/validate.h"

tr_status_t tr_function_graph_import_component(tr_function_graph_t *body) {
  const tr_eager_call_t *call = body->call;
  tr_graph_t *graph = &body->graph;
  for (int32_t i = 0; i < call->operand_count; i++) {
    TR_REQUIRE(call->operands[i].is_here && call->operands[i].arg == i,
               "input %d of component '%s' must be one tensor on its own task", call->operands[i].arg,
               call->callee.name);
  }
  TR_TRY(tr_function_graph_add_call(body));
  tr_node_t *callee = tr_graph_node(graph, 0);
  tr_inlined_t inlined;
  TR_TRY(tr_graph_inline_component(
      graph,
      &(tr_invocation_t){callee, &call->callee, callee->inputs.items, callee->inputs.count, {0}, TR_RUNS_ARGUMENTS},
      &inlined));
  for (int32_t i = 0; i < body->result_count; i++) body->results[i]->inputs.items[0] = inlined.results[i];
  tr_node_change_op(graph, callee, "NoOp");
  callee->inputs.count = callee->output_count = graph->roots.count = 0;
  tr_graph_find_roots(graph);
  TR_TRY(tr_graph_prune(graph));
  bool has_new_nodes;
  TR_TRY(tr_graph_lower(graph, &has_new_nodes));
  tr_function_graph_restore_names(body);
  return TR_OK;
}

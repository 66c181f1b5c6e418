#include "executor/propagate.h"

void tr_carry_mismatch(tr_execution_t *execution, tr_iteration_t *into, const tr_plan_node_t *node,
                       const tr_edge_t *edge, const tr_tensor_t *value) {
  if (tr_tensor_is_set(value)) {
    tr_execution_fail(execution, node,
                      tr_invalid("output %d is %s, but the graph says %s", edge->port, tr_dtype_name(value->dtype),
                                 tr_dtype_name(edge->dtype)));
  }
  tr_carry_death(execution, into, edge);
}

void tr_propagate_death(tr_execution_t *execution, tr_iteration_t *into, const tr_plan_node_t *node) {
  for (int32_t i = 0; i < node->data_edge_count; i++) tr_carry_death(execution, into, &node->edges[i]);
  tr_signal_controls(execution, into, node, true);
}

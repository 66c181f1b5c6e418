// Carries a node's outputs along its edges. An empty output is a dead one. Only the execution's owner calls these
// functions.
#pragma once

#include "executor/loops.h"

// Handles a value that is not of the edge's dtype. An empty value is a dead one. Any other fails the step, because
// kernels trust the dtypes of their inputs, while a resource or a peer can supply anything.
void tr_carry_mismatch(tr_execution_t *execution, tr_iteration_t *into, const tr_plan_node_t *node,
                       const tr_edge_t *edge, const tr_tensor_t *value);

TR_ALWAYS_INLINE void tr_activation_count_down(tr_execution_t *execution, tr_iteration_t *iteration,
                                               tr_node_activation_t *activation) {
  if (--activation->pending & TR_ACTIVATION_COUNT_MASK) return;
  iteration->outstanding++;
  tr_activation_queue_push(&execution->ready, activation);
}

// A Merge takes its first live input, or is dead once no input can be live any more. Returns whether this input decides
// the Merge.
TR_ALWAYS_INLINE bool tr_merge_decides(tr_node_activation_t *activation, bool is_live) {
  if (activation->pending & TR_ACTIVATION_MERGED || (!is_live && --activation->undecided_inputs > 0)) return false;
  activation->pending |= TR_ACTIVATION_MERGED;
  return true;
}

// Copies a scalar with narrow loads. It has just been written in small pieces, and a wider load would have to wait for
// those to reach the cache.
TR_ALWAYS_INLINE void tr_copy_plain_scalar(const tr_tensor_t *from, uint16_t dtype, tr_tensor_t *to) {
  to->count = 1;
  to->dtype = dtype;
  to->flags = 0;
  to->rank = 0;
  if (dtype == TR_FLOAT || dtype == TR_INT32) {
    memcpy(to->inline_bytes, from->inline_bytes, 4);
  } else if (dtype == TR_BOOL) {
    to->inline_bytes[0] = from->inline_bytes[0];
  } else {
    memcpy(to->inline_bytes, from->inline_bytes, 8);
    memcpy(to->inline_bytes + 8, from->inline_bytes + 8, 8);
  }
}

TR_ALWAYS_INLINE bool tr_is_plain_scalar(const tr_tensor_t *tensor) { return !(tensor->flags | tensor->rank); }

TR_ALWAYS_INLINE void tr_carry_death(tr_execution_t *execution, tr_iteration_t *into, const tr_edge_t *edge) {
  tr_node_activation_t *activation = &into->activations[edge->activation];
  if (edge->flags & TR_EDGE_TO_EXIT) {
    tr_held_state_t *seen = &into->frame->held[activation->node->held].state;
    *seen = TR_MAX(*seen, TR_HELD_DEAD);
    into->not_yet_run--;
  } else if (!(edge->flags & TR_EDGE_TO_MERGE) || tr_merge_decides(activation, false)) {
    activation->pending |= TR_ACTIVATION_DEAD;
    tr_activation_count_down(execution, into, activation);
  }
}

// Carries a value along one data edge, and may move from it.
TR_ALWAYS_INLINE void tr_carry(tr_execution_t *execution, tr_iteration_t *into, const tr_plan_node_t *node,
                               const tr_edge_t *edge, tr_tensor_t *value) {
  if (TR_UNLIKELY(value->dtype != edge->dtype)) {
    tr_carry_mismatch(execution, into, node, edge, value);
    return;
  }
  tr_node_activation_t *activation = &into->activations[edge->activation];
  if (edge->flags & TR_EDGE_TO_NEXT_ITERATION) {
    into->not_yet_run--;
    tr_loop_continue(execution, into, activation->node, value);
    return;
  }
  if (TR_UNLIKELY(edge->flags & TR_EDGE_TO_MERGE) && !tr_merge_decides(activation, true)) return;
  tr_tensor_t *slot = &into->slots[edge->slot];
  if (tr_is_plain_scalar(value)) {
    tr_copy_plain_scalar(value, value->dtype, slot);
  } else if (edge->flags & TR_EDGE_IS_LAST_USE) {
    tr_tensor_move(value, slot);
  } else {
    tr_tensor_share(value, slot);
  }
  tr_activation_count_down(execution, into, activation);
}

TR_ALWAYS_INLINE void tr_signal_controls(tr_execution_t *execution, tr_iteration_t *into, const tr_plan_node_t *node,
                                         bool is_dead) {
  for (int32_t i = node->data_edge_count; i < node->edge_count; i++) {
    tr_node_activation_t *activation = &into->activations[node->edges[i].activation];
    if (is_dead && !(node->edges[i].flags & TR_EDGE_IGNORES_DEATH)) activation->pending |= TR_ACTIVATION_DEAD;
    tr_activation_count_down(execution, into, activation);
  }
}

void tr_propagate_death(tr_execution_t *execution, tr_iteration_t *into, const tr_plan_node_t *node);

// May move from `outputs`; the caller releases what is left. They are not read if the node `is_dead`.
TR_ALWAYS_INLINE void tr_propagate(tr_execution_t *execution, tr_iteration_t *into, const tr_plan_node_t *node,
                                   tr_tensor_t *outputs, bool is_dead) {
  if (TR_UNLIKELY(is_dead)) {
    tr_propagate_death(execution, into, node);
    return;
  }
  for (const tr_edge_t *edge = node->edges, *end = edge + node->data_edge_count; edge < end; edge++)
    tr_carry(execution, into, node, edge, &outputs[edge->port]);
  tr_signal_controls(execution, into, node, false);
}

TR_ALWAYS_INLINE void tr_release_all(tr_tensor_t *tensors, int32_t count) {
  for (int32_t i = 0; i < count; i++) tr_tensor_release(&tensors[i]);
}

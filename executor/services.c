#include "executor/services.h"

#include "executor/schedule.h"

uint64_t tr_call_iteration(const tr_call_t *call) {
  static const uint64_t odd_multiplier = UINT64_C(0x9e3779b97f4a7c15);
  if (call->done != tr_node_task_done) return 0;  // The kernel runs alone, outside any plan.
  const tr_iteration_t *iteration = tr_activation_iteration(TR_CONTAINER_OF(call, tr_node_task_t, call)->activation);
  uint64_t digest = 0;
  for (uint64_t weight = 1; iteration; iteration = iteration->frame->parent, weight *= odd_multiplier)
    digest += iteration->number * weight;
  return digest;
}

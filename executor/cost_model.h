// Estimates of how long nodes take.
//
// Each kernel has a running estimate of its time per unit of work, which with its current inputs tells whether it is
// expensive. For the cost-model policy, whole steps are measured over a window, and give each node's accumulated
// cost: the longest path from it to a sink. After the window, a step is measured now and then to notice drift.
#pragma once

#include "executor/layout.h"

// Gives the nodes their first estimates, before any has been measured. Call it under the guard of the plan's arena.
void tr_cost_model_init(tr_plan_t *plan);

static inline float tr_estimate_load(const _Atomic float *estimate) {
  return atomic_load_explicit(estimate, memory_order_relaxed);
}

// How much work a kernel call is, in the kernel's own unit. The call's inputs must be in place.
double tr_cost_work(const tr_call_t *call);

// The nanoseconds that the node's kernel is expected to take for this much work.
float tr_cost_predict(const tr_plan_node_t *node, double work);
// Updates the kernel's running estimate with a measured time.
void tr_cost_observe(const tr_plan_node_t *node, double work, int64_t nanos);

// Returns whether this step is to be measured. If so, the step adds its samples, and then calls tr_cost_model_end_step.
bool tr_cost_model_begin_step(tr_plan_t *plan);
void tr_cost_model_end_step(tr_plan_t *plan, bool succeeded);

// Whether to time this run of the node. A measured step times only a node's first runs, and merely counts later ones.
bool tr_cost_model_wants_timing(const tr_plan_t *plan, const tr_plan_node_t *node);

// `nanos` is negative for a run that was not timed.
void tr_cost_model_add_sample(tr_plan_t *plan, const tr_plan_node_t *node, int64_t nanos);

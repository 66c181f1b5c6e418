// The RPCs that register, run and clean up a component function on a stock task. None of these functions blocks.
#pragma once

#include "services/eager/call.h"

// Starts `rpc`, whose `done` the caller has set and which the caller keeps alive until then. Borrows `definition` only
// until it returns.
void tr_component_register(const tr_eager_call_t *call, const tr_component_t *component,
                           Tensorflow__Eager__RegisterFunctionOp *definition, tr_unary_t *rpc);

// The caller owns this, and keeps it and all that it points to alive until `done` starts.
typedef struct tr_component_run {
  const tr_eager_call_t *call;  // The call of the whole function.
  const tr_component_t *component;
  uint64_t step_id;
  tr_cancel_t *cancel;
  tr_tensor_t *results;  // The whole call's. The stock task keeps the component's results, so they get the dimensions.
  void (*done)(struct tr_component_run *run, tr_status_t status);  // Consumes `status`.
  tr_unary_t rpc;                                                  // Private.
} tr_component_run_t;

// Calls `done` exactly once, on any thread, perhaps before it returns.
void tr_component_run(tr_component_run_t *run);

// Tells the stock task to drop what is left of the run's step. Call this once all parts of the call have ended.
void tr_component_clean_up(const tr_component_run_t *run);

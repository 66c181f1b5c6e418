// Implements executor/function.h: a session's library of functions, and a plan for each one that has been called.
#pragma once

#include "executor/function.h"
#include "executor/plan.h"
#include "graph/passes/optimize.h"

// Uses only the device, the resources, the schedule and `max_parallel_nodes` of the options, and retains the resources.
// `ops` outlives the result.
tr_status_t tr_functions_create(const tr_ops_t *ops, const tr_optimizer_options_t *optimizer,
                                const tr_plan_options_t *options, tr_functions_t **out_functions);

// Fires `session_end`, and drops the session's reference. `functions` may be NULL.
void tr_functions_close(tr_functions_t *functions);

// Copies the definitions that are new. `definitions` may be NULL. It may wait for a compilation.
tr_status_t tr_functions_add(tr_functions_t *functions, const Tensorflow__FunctionDefLibrary *definitions);

// The implementation of executor/function.h: a library, and a plan for each function that has been called.
#pragma once

#include "executor/function.h"
#include "executor/plan.h"
#include "graph/passes/optimize.h"

// Of the options, it uses the device, the resources, which it retains, and the scheduling. `ops` outlives it.
tr_status_t tr_functions_create(const tr_ops_t *ops, const tr_optimizer_options_t *optimizer,
                                const tr_plan_options_t *options, tr_functions_t **out_functions);

// The session gives up its reference with this. `functions` may be NULL.
void tr_functions_close(tr_functions_t *functions);

// Copies the definitions that are new. `definitions` may be NULL. It may wait for a compilation.
tr_status_t tr_functions_add(tr_functions_t *functions, const Tensorflow__FunctionDefLibrary *definitions);

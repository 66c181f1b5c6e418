// Runs a step on the client's embedded master with no RPC, no encoding and no change of threads.
#pragma once

#include "api/step.h"

// Does the work of tryst_step_run, whose arguments have been checked.
tr_status_t tr_embedded_step_run(const tryst_step_t *step, tryst_array_t *const *feeds, int64_t deadline,
                                 tryst_array_t **out_fetches);

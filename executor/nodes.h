// Runs single nodes. For the owner of the execution, except where it says otherwise.
#pragma once

#include "executor/execution.h"

// Runs ready nodes until the fuel or the list runs out, or an errand comes back, or the wave ends.
// Expensive kernels are only moved to their own list.
void tr_run_ready_nodes(tr_execution_t *execution);

// Runs an errand's synchronous kernel. For any thread.
void tr_errand_compute(tr_errand_t *errand);

// Passes on the results of an errand that has come back, and destroys it.
void tr_errand_absorb(tr_errand_t *errand);

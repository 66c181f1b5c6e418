// Decides which thread owns an execution, and where its expensive nodes run.
#pragma once

#include "executor/execution.h"

// Brings an errand back, from any thread. Consumes `status`.
void tr_errand_done(tr_call_t *call, tr_status_t status);

// Decides which thread owns an execution, and where its expensive nodes run.
#pragma once

#include "executor/execution.h"

// Brings a node task back, from any thread. Consumes `status`.
void tr_node_task_done(tr_call_t *call, tr_status_t status);

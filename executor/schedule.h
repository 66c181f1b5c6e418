// Decides which thread owns an execution, and where its expensive nodes run.
#pragma once

#include "executor/execution.h"

// The `done` of a node task's call: it returns the task to its execution. Any thread may call it. Consumes `status`.
void tr_node_task_done(tr_call_t *call, tr_status_t status);

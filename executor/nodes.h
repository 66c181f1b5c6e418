// Runs single nodes. For the owner of the execution, except where it says otherwise.
#pragma once

#include "executor/execution.h"

// Runs ready nodes until the clock_check_countdown or the list runs out, or a node task comes back, or the round ends.
// Expensive kernels are only moved to their own list.
void tr_run_ready_nodes(tr_execution_t *execution);

// Runs an node_task's synchronous kernel. For any thread.
void tr_node_task_compute(tr_node_task_t *node_task);

// Passes on the results of a node task that has come back, and destroys it.
void tr_node_task_complete(tr_node_task_t *node_task);

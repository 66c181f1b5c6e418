// Runs single nodes. Only the execution's owner calls these functions, unless a comment says otherwise.
#pragma once

#include "executor/execution.h"

// Runs ready nodes until none is left, the clock is due to be read, a node task comes back, or the round ends. An
// expensive kernel is not run, but moved to the execution's `expensive` queue.
void tr_run_ready_nodes(tr_execution_t *execution);

// Runs a node task's synchronous kernel. Any thread may call this.
void tr_node_task_compute(tr_node_task_t *node_task);

// Passes on the results of a node task that has come back, and destroys it.
void tr_node_task_complete(tr_node_task_t *node_task);

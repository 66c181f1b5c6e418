// Nodes that have found a resource busy (executor/locking.h). Such a node waits as a node task, takes its locks one
// after the other, and then runs again on a host stream. Only the execution's owner calls these functions.
#pragma once

#include "executor/execution.h"

// Parks a node that the owner has run with the execution's own call. Consumes `status`.
void tr_node_park(tr_execution_t *execution, tr_node_activation_t *activation, tr_status_t status,
                  bool reads_references);

// Parks a node task that has come back with locks that it awaits.
void tr_node_task_park(tr_node_task_t *node_task);

// Runs the kernel of a pure node while saves have caused copies. If they leave it no room, it parks. Any thread may
// call this.
tr_status_t tr_compute_or_wait_for_room(tr_call_t *call);

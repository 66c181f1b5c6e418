// Send and receive nodes. For the owner of the execution.
#pragma once

#include "executor/execution.h"

// `value` is NULL for a dead tensor. Returns whether the node is finished; otherwise an errand will finish it.
bool tr_run_send(tr_execution_t *execution, tr_cell_t *cell, tr_tensor_t *value);

void tr_run_recv(tr_execution_t *execution, tr_cell_t *cell);

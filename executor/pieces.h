// Sends a large tensor to another task in pieces, as fast as its consumer there reads them. Only edges that
// graph/passes/checkpoints.h has marked do this. The receiver gets a deferred tensor (device/deferred.h).
#pragma once

#include "executor/execution.h"

// Consumes `value`. Only the execution's owner calls this, and a node task finishes the node.
void tr_send_in_pieces(tr_execution_t *execution, tr_node_activation_t *activation, tr_tensor_t *value);

// Call this when such an edge's receive has got its first message. If that announces pieces, this replaces it with the
// deferred tensor.
tr_status_t tr_expect_pieces(const tr_node_task_t *node_task, tr_tensor_t *message);

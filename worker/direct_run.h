// Runs partitions for a caller in this process, such as the eager service. Thread-safe.
//
// Their edges are pulled, as TensorFlow's are. A _Send parks its tensor under a key of text in its step's pull table on
// its own task, and a _Recv on another task pulls it from there. The table lasts until tr_worker_clean_up_step, or
// until the session that first used it is closed.
#pragma once

#include "rendezvous/key.h"
#include "worker/partition.h"

// The caller owns this, and keeps it and all that it points to alive until `done` starts.
typedef struct tr_partition_call {
  uint64_t step_id;
  tr_cancel_t *cancel;      // Optional.
  const tr_tensor_t *args;  // For _Arg nodes.
  int32_t arg_count;
  tr_tensor_t *results;  // For _Retval nodes. They start empty, and a dead one stays so.
  int32_t result_count;
  void (*done)(struct tr_partition_call *call, tr_status_t status);  // Consumes `status`.
} tr_partition_call_t;

// Never blocks. Calls `done` exactly once, on any thread, perhaps before it returns. Several runs may share a step.
// A failure fails the step's other runs on this task and the pulls from it, now and until the step is cleaned up.
// A partition with no edge to another task does not use its step's pull table, and needs no clean-up.
void tr_partition_run(tr_worker_partition_t *partition, tr_partition_call_t *call);

// Runs a single _Send, outside any loop. Consumes the value.
tr_status_t tr_worker_session_send(tr_worker_session_t *session, uint64_t step_id, const tr_named_edge_t *edge,
                                   tr_tensor_t *value);

// Runs a single _Recv from any task of the session's cluster, and ends `recv` as tr_rendezvous_recv does. The caller
// sets only `cancel` and `done`, and keeps the session alive until `done` starts. A failure does not fail the step.
void tr_worker_session_recv(tr_worker_session_t *session, uint64_t step_id, const tr_named_edge_t *edge,
                            tr_recv_t *recv);

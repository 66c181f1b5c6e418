// Partitions and tensors as TensorFlow's runtime handles them. Thread-safe.
//
// Such a _Send parks its tensor under a key of text, in its step's depot on its own task, and a _Recv on another task
// pulls it from there. A depot lasts until it is cleaned up, or until the session that first used it is closed.
#pragma once

#include "rendezvous/key.h"
#include "worker/session.h"

// A compiled partition. Counted, as a tr_object_t.
typedef struct tr_worker_partition tr_worker_partition_t;

// The graph is this task's alone, lowered and pruned, and its roots include its sends. It is optimized on the way,
// under a guard of its arena that this sets up. The partition has its own stateful kernels. It retains `functions`,
// which are the session's if NULL. May take long.
tr_status_t tr_partition_compile(tr_worker_session_t *session, tr_graph_t *graph, tr_functions_t *functions,
                                 tr_worker_partition_t **out_partition);

// The caller owns this, and keeps it and all that it points to alive until `done` starts.
typedef struct tr_partition_call {
  uint64_t step_id;
  tr_cancel_t *cancel;      // Optional.
  const tr_tensor_t *args;  // These four are as in tr_run_t.
  int32_t arg_count;
  tr_tensor_t *results;
  int32_t result_count;
  void (*done)(struct tr_partition_call *call, tr_status_t status);  // Consumes `status`.
} tr_partition_call_t;

// Never blocks. Calls `done` exactly once, on any thread, perhaps before it returns. Several runs may share a step.
// A failure fails that step on this task: its other runs, and those who pull from it, now and until its clean-up.
// A partition with no edge to another task has no part in its step's depot, and needs no clean-up.
void tr_partition_run(tr_worker_partition_t *partition, tr_partition_call_t *call);

// Ends the step's runs and pulls with ABORTED, and drops its tensors. The id may then be used again.
void tr_worker_clean_up_step(tr_worker_t *worker, uint64_t step_id);

// A lone _Send, outside any loop. Consumes the value.
tr_status_t tr_worker_session_send(tr_worker_session_t *session, uint64_t step_id, const tr_named_edge_t *edge,
                                   tr_tensor_t *value);

// A lone _Recv, from any task of the session's cluster. The caller sets `cancel` and `done`, and keeps the session
// alive until then; the rest is as for tr_rendezvous_recv. A failure does not fail the step.
void tr_worker_session_recv(tr_worker_session_t *session, uint64_t step_id, const tr_named_edge_t *edge,
                            tr_recv_t *recv);

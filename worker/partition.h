// Compiles a partition for a caller in this process, who runs it with worker/direct_run.h.
#pragma once

#include "worker/session.h"

// A compiled partition. Counted, as a tr_object_t.
typedef struct tr_worker_partition tr_worker_partition_t;

// The graph must be this task's alone, lowered and pruned, and its roots must include its sends. This optimizes it,
// and sets up the guard of its arena for that. The partition has its own stateful kernels. It retains `functions`, or
// the session's if that is NULL. May take long.
tr_status_t tr_partition_compile(tr_worker_session_t *session, tr_graph_t *graph, tr_functions_t *functions,
                                 tr_worker_partition_t **out_partition);

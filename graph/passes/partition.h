// Splits a placed graph into one graph for each task, joined by _Send and _Recv nodes.
//
// Each edge between tasks gets a number, in the attr `_edge`. A feed is a client-terminated _Recv on every task that
// uses it, numbered as the feed is; a fetch is a client-terminated _Send, numbered as the fetch is. Targets have the
// attr `_is_root`.
#pragma once

#include "graph/cluster.h"
#include "graph/graph.h"

typedef struct {
  int32_t task;
  Tensorflow__GraphDef *def;  // It borrows from the graph.
  tr_ints_t feeds;            // Those that it receives.
} tr_partition_t;

typedef TR_VECTOR(tr_partition_t) tr_partitions_t;

// The graph must be pruned, and free of unknown ops. It is rewritten on the way.
tr_status_t tr_graph_partition(tr_graph_t *graph, const tr_cluster_t *cluster, int32_t feed_count,
                               tr_partitions_t *out_partitions);

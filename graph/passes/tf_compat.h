// Turns partitions into what stock tasks can run, and into what Tryst tasks need to exchange tensors with those.
#pragma once

#include "graph/passes/partition.h"

// What a task has said about itself.
typedef struct {
  bool is_stock;
  uint64_t incarnation;
} tr_identity_t;

// Rewrites the graph that was partitioned, and the partitions. `identities` go by position in the cluster. `id` tells
// these partitions from all others that the tasks have.
tr_status_t tr_partitions_adapt_to_stock(tr_graph_t *graph, const tr_cluster_t *cluster,
                                         const tr_identity_t *identities, uint64_t id, tr_partitions_t *partitions);

// Whether it is a transfer that partitioning has added. One of the graph's own says for itself what its key is.
bool tr_node_is_partitioners(const tr_node_t *node);

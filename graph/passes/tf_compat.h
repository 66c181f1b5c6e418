// Adapts partitions to a cluster that includes stock TensorFlow servers. A stock task's partition is turned into one
// that it can run. A Tryst task's partition gets what it needs to exchange tensors with stock tasks.
#pragma once

#include "graph/passes/partition.h"

// What a task has reported about itself.
typedef struct {
  bool is_stock;
  uint64_t incarnation;
} tr_task_identity_t;

// Rewrites both the partitions and the graph that they were made from. `identities` has one entry for each task, by its
// position in the cluster. `id` must distinguish these partitions from all others that the tasks have.
tr_status_t tr_partitions_adapt_to_stock(tr_graph_t *graph, const tr_cluster_t *cluster,
                                         const tr_task_identity_t *identities, uint64_t id,
                                         tr_partitions_t *partitions);

// Whether the node is a send or a receive that partitioning has added. One that was in the client's graph is different,
// since its own attrs already determine its rendezvous key.
bool tr_node_is_partition_transfer(const tr_node_t *node);

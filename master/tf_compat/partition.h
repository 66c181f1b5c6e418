// The partitions that stock tasks run. This module adapts a partitioned graph to such tasks, works out the rendezvous
// keys of their feeds and fetches, and registers and deregisters their partitions.
#pragma once

#include "graph/passes/tf_compat.h"
#include "master/tf_compat/session.h"

// It does not change once it is registered.
typedef struct {
  const tr_stock_session_t *session;
  const tr_task_t *task;
  char *graph_handle;            // The task's name for the partition, or NULL until it is registered.
  const char **feed_keys;        // By feed number. NULL for a feed that this partition does not take.
  TR_VECTOR(char *) fetch_keys;  // Each ends with "_NUMBER;0:0", where NUMBER is the fetch's.
} tr_stock_partition_t;

typedef struct {
  const tr_stock_session_t *session;  // It must outlive the results.
  tr_graph_t *graph;                  // The graph that was partitioned.
  tr_partitions_t *partitions;
  const tr_task_identity_t *identities;  // By position in the session's cluster.
  uint64_t id;                           // Tells these partitions from all others that the tasks have.
  int32_t feed_count;
} tr_stock_adaptation_t;

// Rewrites the graph and the partitions wherever they meet a stock task. Gives an array, by position in the cluster,
// that has a stock partition for each stock task and NULL for the others. The array lives in the graph's arena, and the
// stock partitions in `arena`.
tr_status_t tr_stock_adapt(tr_stock_adaptation_t adaptation, tr_arena_t *arena, tr_stock_partition_t ***out_by_task);

// Builds the RegisterGraph request. When that succeeds, it sets the partition's `graph_handle`.
tr_stock_request_t tr_stock_register_graph(tr_stock_partition_t *partition, Tensorflow__GraphDef *def);

// Sends DeregisterGraph if the partition was registered, and ignores the answer.
void tr_stock_deregister_graph(const tr_stock_partition_t *partition);

// Frees the graph handle, which is the only part that is not in the arena.
void tr_stock_partition_deinit(tr_stock_partition_t *partition);

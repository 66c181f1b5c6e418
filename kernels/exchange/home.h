// The devices that a transfer through the global rendezvous names, which decide where its tensors wait.
#pragma once

#include "graph/cluster.h"
#include "graph/node.h"

enum { TR_TRANSFER_END_COUNT = 2 };

// Start from a zeroed one.
typedef struct {
  char *devices[TR_TRANSFER_END_COUNT];  // The sender's, then the receiver's.
  tr_device_spec_t specs[TR_TRANSFER_END_COUNT];
} tr_transfer_ends_t;

// Call tr_transfer_ends_deinit whatever the result.
tr_status_t tr_transfer_ends_init(tr_transfer_ends_t *ends, const tr_node_t *node);
void tr_transfer_ends_deinit(tr_transfer_ends_t *ends);

// The position of the first task that either device names, or else `own_task`.
int32_t tr_transfer_find_home(const tr_transfer_ends_t *ends, const tr_cluster_t *cluster, int32_t own_task);

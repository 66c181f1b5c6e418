// Finds the home of a Send or Recv node in the global rendezvous, from the two devices that the node names.
#pragma once

#include "graph/cluster.h"
#include "graph/node.h"

enum { TR_TRANSFER_END_COUNT = 2 };

// Start from a zeroed one.
typedef struct {
  char *devices[TR_TRANSFER_END_COUNT];  // The attrs `send_device` and `recv_device`, in that order.
  tr_device_spec_t specs[TR_TRANSFER_END_COUNT];
} tr_transfer_ends_t;

// Call tr_transfer_ends_deinit whatever the result.
tr_status_t tr_transfer_ends_init(tr_transfer_ends_t *ends, const tr_node_t *node);
void tr_transfer_ends_deinit(tr_transfer_ends_t *ends);

// Returns the position of the first task that `send_device` names, or else `recv_device`, or else `own_task`.
int32_t tr_transfer_find_home(const tr_transfer_ends_t *ends, const tr_cluster_t *cluster, int32_t own_task);

// Makes the sends and receives of this task whose home is another task. Thread-safe.
#pragma once

#include "base/recent.h"
#include "graph/cluster.h"
#include "rendezvous/global/transfer.h"
#include "rpc/link/links.h"
#include "rpc/link/send_queue.h"

// The fields are private to client.c.
typedef struct {
  tr_links_t *links;

  tr_send_queue_t queue;  // Its lock guards the fields below, and each request until it has ended.
  uint64_t next_request_id;
  tr_table_t requests;        // By id.
  tr_recent_t taken_serials;  // Identifies the tensors that this task has lately received from other homes.
} tr_global_client_t;

// Registers the packet with which homes reply. Borrows `links`.
void tr_global_client_init(tr_global_client_t *client, tr_links_t *links);

// Call this once the links are closed.
void tr_global_client_deinit(tr_global_client_t *client);

// Starts a transfer, which must have an owner. `home` is borrowed until `done` starts.
void tr_global_client_transfer(tr_global_client_t *client, const tr_task_t *home, tr_global_transfer_t *transfer);

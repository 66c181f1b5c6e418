// Gets a tensor out of another task's depot: over the link if that task has one, and with RecvTensor otherwise. The
// sender does the same either way, so the two need not agree on anything, and a restart cannot set them at odds.
#pragma once

#include "rendezvous/pull_table.h"

typedef struct {
  const tr_task_t *task;  // The sender. It is borrowed until the pull ends.
  uint64_t incarnation;
  tr_str_t edge_name;
} tr_pull_source_t;

// As tr_rendezvous_recv, but the receive's route does not count. `log` is optional, and borrowed until the end.
void tr_pull(tr_worker_t *worker, const tr_pull_source_t *source, uint64_t step_id, tr_pull_table_t *log,
             tr_recv_t *recv);

// The receiver's end of a pull over the link.
void tr_pulls_receive_answer(tr_worker_t *worker, tr_packet_t *packet);
void tr_pulls_lose_peer(tr_worker_t *worker, const tr_peer_t *peer, tr_status_t borrowed_reason);

// The sender's ends.
tr_status_t tr_serve_recv_tensor(void *worker, tr_request_t *request);
void tr_orders_receive(tr_worker_t *worker, tr_peer_t *from, const tr_packet_t *packet);
void tr_orders_withdraw(tr_worker_t *worker, const tr_peer_t *from, const tr_packet_t *packet);
void tr_orders_lose_peer(tr_worker_t *worker, const tr_peer_t *peer);

// Pushes tensors over the link: a send becomes a packet at once, and the task that gets the packet delivers it to its
// own rendezvous for the step. Acks travel in the same way.
#pragma once

#include "graph/cluster.h"
#include "rendezvous/packets.h"
#include "rpc/link/links.h"

// Gives a new reference to the link to `task`, which need not be open yet. UNAVAILABLE has that task as its origin.
tr_status_t tr_push_connect(tr_links_t *links, const tr_task_t *task, tr_peer_t **out_peer);

// Consumes the message's value, and never blocks. `peer` is the link to `task`. UNAVAILABLE has that task as its
// origin.
tr_status_t tr_push_to_task(tr_peer_t *peer, const tr_task_t *task, uint64_t step_id, tr_tensor_message_t *message);

// Sends a fetch to the step's master. Consumes the message's value, and never blocks.
tr_status_t tr_push_to_master(tr_peer_t *master, uint64_t step_id, tr_tensor_message_t *message);

// Takes the tensor out of a TR_PACKET_TENSOR, and sends it within `rendezvous`. Fails if the tensor did not arrive
// whole, or if the rendezvous is aborted.
tr_status_t tr_push_deliver(tr_rendezvous_t *rendezvous, tr_packet_t *packet);

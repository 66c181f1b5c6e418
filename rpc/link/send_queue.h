// A lock for state that packets change. Under it, packets and work are only noted. They are sent and run when it is
// released, and the packets in the order in which they were noted, whichever threads did that.
#pragma once

#include "base/buf.h"
#include "base/sync.h"
#include "base/work.h"
#include "rpc/link/packet.h"

// Start from a zeroed one, with `bounce` set.
typedef struct tr_send_queue {
  // Tells, under the lock, of a packet that could not be sent. Consumes `status`.
  void (*bounce)(struct tr_send_queue *post, tr_packet_kind_t kind, uint64_t id, tr_status_t status);

  tr_mutex_t mutex;  // Guards the rest, and the owner's state.
  tr_buf_t letters;
  tr_buf_t spare;  // Empty. It takes the place of the letters while they are sent.
  bool is_sending;
  tr_work_queue_t work;
} tr_send_queue_t;

void tr_send_queue_deinit(tr_send_queue_t *post);

static inline void tr_send_queue_lock(tr_send_queue_t *post) { tr_lock(&post->mutex); }
void tr_send_queue_unlock(tr_send_queue_t *post);

// Consumes the packet.
void tr_send_queue_send(tr_send_queue_t *post, tr_peer_t *peer, tr_packet_t *packet);

// Sends a packet that carries `status`, which it borrows.
void tr_send_queue_send_status(tr_send_queue_t *post, tr_peer_t *peer, tr_packet_t packet, tr_status_t status);

// The work runs on this thread.
static inline void tr_send_queue_defer(tr_send_queue_t *post, tr_work_t *work) { tr_work_push(&post->work, work); }

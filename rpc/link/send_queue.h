// A lock for state that packets change, with a queue of what must happen once the lock is released.
//
// A packet may not be sent under a lock, since the peer may be this process. So code that holds this lock only queues
// packets and work. Unlocking sends the packets in the order in which they were queued, whichever threads queued them,
// and then runs the work.
#pragma once

#include "base/buf.h"
#include "base/sync.h"
#include "base/work.h"
#include "rpc/link/packet.h"

// Start from a zeroed one, and set `on_failure` and `context`.
typedef struct {
  // Called under the lock for each packet that could not be sent. Consumes `status`.
  void (*on_failure)(void *context, tr_packet_kind_t kind, uint64_t id, tr_status_t status);
  void *context;

  tr_mutex_t mutex;  // Guards the fields below, and the state of the queue's owner.
  tr_buf_t pending;
  tr_buf_t spare;  // An empty buffer, which replaces `pending` while those packets are being sent.
  bool is_sending;
  tr_work_queue_t work;
} tr_send_queue_t;

void tr_send_queue_deinit(tr_send_queue_t *queue);

static inline void tr_send_queue_lock(tr_send_queue_t *queue) { tr_lock(&queue->mutex); }
void tr_send_queue_unlock(tr_send_queue_t *queue);

// Queues the packet, and consumes it. Hold the lock.
void tr_send_queue_send(tr_send_queue_t *queue, tr_peer_t *peer, tr_packet_t *packet);

// Queues a packet that carries `status`, which is borrowed. Hold the lock.
void tr_send_queue_send_status(tr_send_queue_t *queue, tr_peer_t *peer, tr_packet_t packet, tr_status_t status);

// Queues work, which this thread runs when it has unlocked. Hold the lock.
static inline void tr_send_queue_defer(tr_send_queue_t *queue, tr_work_t *work) { tr_work_push(&queue->work, work); }

#include "rpc/link/send_queue.h"

typedef struct {
  tr_peer_t *peer;
  tr_packet_t packet;
  tr_status_t failure;
} item_t;

void tr_send_queue_deinit(tr_send_queue_t *queue) {
  tr_buf_deinit(&queue->pending);
  tr_buf_deinit(&queue->spare);
}

void tr_send_queue_send(tr_send_queue_t *queue, tr_peer_t *peer, tr_packet_t *packet) {
  item_t *item = tr_buf_extend(&queue->pending, sizeof *item);
  if (item) {
    *item = (item_t){.peer = tr_peer_retain(peer), .packet = *packet};
    tr_tensor_move(&packet->payload, &item->packet.payload);
  } else {
    queue->pending.failed = false;
    tr_packet_deinit(packet);
  }
}

void tr_send_queue_send_status(tr_send_queue_t *queue, tr_peer_t *peer, tr_packet_t packet, tr_status_t status) {
  tr_packet_set_status(&packet, status);
  tr_send_queue_send(queue, peer, &packet);
}

// Releases the lock while it sends.
static void send_pending_locked(tr_send_queue_t *queue) {
  tr_buf_t batch = queue->pending;
  queue->pending = queue->spare;
  queue->is_sending = true;
  tr_unlock(&queue->mutex);
  item_t *items = (item_t *)batch.data;
  size_t count = batch.size / sizeof *items;
  for (size_t i = 0; i < count; i++) {
    items[i].failure = items[i].peer->send(items[i].peer, &items[i].packet);
    tr_peer_release(items[i].peer);
  }
  tr_lock(&queue->mutex);
  for (size_t i = 0; i < count; i++) {
    if (items[i].failure) queue->on_failure(queue->context, items[i].packet.kind, items[i].packet.id, items[i].failure);
  }
  batch.size = 0;
  queue->spare = batch;
  queue->is_sending = false;
}

void tr_send_queue_unlock(tr_send_queue_t *queue) {
  tr_work_queue_t own_work = {0};
  for (;;) {
    for (tr_work_t *work; (work = tr_work_pop(&queue->work));) tr_work_push(&own_work, work);
    if (queue->is_sending || !queue->pending.size) break;
    send_pending_locked(queue);
  }
  tr_unlock(&queue->mutex);
  for (tr_work_t *work; (work = tr_work_pop(&own_work));) work->run(work);
}

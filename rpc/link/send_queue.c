#include "rpc/link/send_queue.h"

typedef struct {
  tr_peer_t *peer;
  tr_packet_t packet;
  tr_status_t failure;
} letter_t;

void tr_send_queue_deinit(tr_send_queue_t *post) {
  tr_buf_deinit(&post->letters);
  tr_buf_deinit(&post->spare);
}

void tr_send_queue_send(tr_send_queue_t *post, tr_peer_t *peer, tr_packet_t *packet) {
  letter_t *letter = tr_buf_extend(&post->letters, sizeof *letter);
  if (letter) {
    *letter = (letter_t){.peer = tr_peer_retain(peer), .packet = *packet};
    tr_tensor_move(&packet->payload, &letter->packet.payload);
  } else {
    post->letters.failed = false;
    tr_packet_deinit(packet);
  }
}

void tr_send_queue_send_status(tr_send_queue_t *post, tr_peer_t *peer, tr_packet_t packet, tr_status_t status) {
  tr_packet_set_status(&packet, status);
  tr_send_queue_send(post, peer, &packet);
}

// Releases the lock meanwhile.
static void send_letters_locked(tr_send_queue_t *post) {
  tr_buf_t batch = post->letters;
  post->letters = post->spare;
  post->is_sending = true;
  tr_unlock(&post->mutex);
  letter_t *letters = (letter_t *)batch.data;
  size_t count = batch.size / sizeof *letters;
  for (size_t i = 0; i < count; i++) {
    letters[i].failure = letters[i].peer->send(letters[i].peer, &letters[i].packet);
    tr_peer_release(letters[i].peer);
  }
  tr_lock(&post->mutex);
  for (size_t i = 0; i < count; i++) {
    if (letters[i].failure) post->bounce(post, letters[i].packet.kind, letters[i].packet.id, letters[i].failure);
  }
  batch.size = 0;
  post->spare = batch;
  post->is_sending = false;
}

void tr_send_queue_unlock(tr_send_queue_t *post) {
  tr_work_queue_t own_work = {0};
  for (;;) {
    for (tr_work_t *work; (work = tr_work_pop(&post->work));) tr_work_push(&own_work, work);
    if (post->is_sending || !post->letters.size) break;
    send_letters_locked(post);
  }
  tr_unlock(&post->mutex);
  for (tr_work_t *work; (work = tr_work_pop(&own_work));) work->run(work);
}

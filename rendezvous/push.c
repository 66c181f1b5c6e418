#include "rendezvous/push.h"

static tr_status_t blame_link(const tr_task_t *task, tr_status_t status) {
  if (!status || tr_status_code(status) != TR_UNAVAILABLE) return status;
  status = tr_status_annotate(status, "cannot reach %s at %s", task->name, task->address);
  return tr_status_blame(status, (tr_origin_t){.task = task->name});
}

tr_status_t tr_push_connect(tr_links_t *links, const tr_task_t *task, tr_peer_t **out_peer) {
  return blame_link(task, tr_links_find(links, task->address, false, out_peer));
}

static tr_status_t push(tr_peer_t *peer, tr_packet_kind_t kind, uint64_t step_id, tr_tensor_message_t *message) {
  tr_packet_t packet = {.kind = kind,
                        .may_be_overtaken = kind == TR_PACKET_TENSOR,
                        .id = step_id,
                        .fields = TR_MAKE_FIELDS(tensor, message->key, message->wants_ack)};
  tr_tensor_move(&message->value, &packet.payload);
  return peer->send(peer, &packet);
}

tr_status_t tr_push_to_task(tr_peer_t *peer, const tr_task_t *task, uint64_t step_id, tr_tensor_message_t *message) {
  return blame_link(task, push(peer, TR_PACKET_TENSOR, step_id, message));
}

tr_status_t tr_push_to_master(tr_peer_t *master, uint64_t step_id, tr_tensor_message_t *message) {
  return push(master, TR_PACKET_FETCH, step_id, message);
}

tr_status_t tr_push_deliver(tr_rendezvous_t *rendezvous, tr_packet_t *packet) {
  if (packet->failure) return tr_status_clone(packet->failure);
  tr_tensor_message_t message = {.key = TR_FIELDS(tensor, packet)->key,
                                 .wants_ack = TR_FIELDS(tensor, packet)->wants_ack};
  tr_tensor_move(&packet->payload, &message.value);
  return tr_rendezvous_send(rendezvous, TR_LOCAL_ROUTE, &message);
}

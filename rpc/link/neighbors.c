#include "rpc/link/neighbors.h"

#include "base/alloc.h"
#include "rpc/grpc/grpc.h"
#include "tensor/proto.h"

typedef struct {
  tr_peer_t peer;
  tr_neighbors_t *owner;
  tr_mailbox_t *mailbox;
} neighbor_t;

struct tr_neighbors {
  tr_event_loop_t *loop;
  tr_memory_t *memory;
  const tr_dispatcher_t *dispatcher;
  grpc_call *doorbell;  // It goes nowhere. An empty batch on it is how the C API posts an event to a queue.
  tr_event_t rung;
  tr_buf_t spare;  // For the network thread. It is empty, and takes the place of the mailbox's packets.
  size_t own_position;
  size_t count;
  neighbor_t items[];  // In the order of the local servers.
};

typedef struct {
  size_t sender;
  tr_packet_t packet;
} mail_t;

static mail_t *end_of(const tr_buf_t *mail) { return (mail_t *)mail->data + mail->size / sizeof(mail_t); }

// Gives a handler that writes to the payload elements of its own, in the place that it chooses if it does.
static void copy_payload(const tr_neighbors_t *neighbors, tr_packet_t *packet) {
  TR_AUTO_TENSOR sent;
  tr_tensor_move(&packet->payload, &sent);
  if (sent.rank == 1 && tr_dispatch_place(neighbors->dispatcher, packet, sent.dtype, sent.count)) {
    memcpy(tr_tensor_data(&packet->payload), tr_tensor_data(&sent), tr_tensor_bytes(&sent));
  } else {
    packet->failure = tr_tensor_clone(neighbors->memory, &sent, &packet->payload);
  }
}

static void deliver_mail(tr_event_t *event, TR_UNUSED bool succeeded) {
  tr_neighbors_t *neighbors = TR_CONTAINER_OF(event, tr_neighbors_t, rung);
  tr_mailbox_t *mailbox = neighbors->items[neighbors->own_position].mailbox;
  tr_lock(&mailbox->mutex);
  tr_buf_t batch = mailbox->packets;
  mailbox->packets = mailbox->owner ? neighbors->spare : (tr_buf_t){0};
  if (mailbox->owner) neighbors->spare = (tr_buf_t){0};
  tr_unlock(&mailbox->mutex);
  for (mail_t *mail = (mail_t *)batch.data; mail != end_of(&batch); mail++) {
    tr_packet_t *packet = &mail->packet;
    tr_peer_t *sender = &neighbors->items[mail->sender].peer;
    const tr_packet_handler_t *handler = neighbors->dispatcher->kinds[packet->kind].handler;
    if (handler && handler->writes_payload && tr_tensor_is_set(&packet->payload)) copy_payload(neighbors, packet);
    if (!sender->is_lost) tr_dispatch(neighbors->dispatcher, sender, packet);
    tr_packet_deinit(packet);
  }
  tr_buf_deinit(&neighbors->spare);
  neighbors->spare = (tr_buf_t){.data = batch.data, .capacity = batch.capacity};
  tr_event_loop_remove_user(neighbors->loop);
}

// A handle is bound to a resource of its own task, also inside a variant. So these cross as they would on a link.
static tr_status_t unbind(tr_memory_t *memory, tr_tensor_t *payload) {
  if (payload->dtype != TR_RESOURCE && payload->dtype != TR_VARIANT) return TR_OK;
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_TENSOR bound;
  tr_tensor_move(payload, &bound);
  tr_str_t content;
  TR_TRY(tr_tensor_encode_content(&bound, &arena, &content));
  TR_TRY(tr_tensor_create(memory, bound.dtype, tr_tensor_shape(&bound), payload));
  return tr_tensor_decode_content(memory, content, payload);
}

// The doorbell rings for the first packet in an empty mailbox.
static tr_status_t post_locked(const neighbor_t *to, tr_packet_t *packet) {
  tr_neighbors_t *receiver = to->mailbox->owner;
  if (!receiver || to->peer.is_lost) return tr_error(TR_UNAVAILABLE, "the server is stopping");
  tr_buf_t *packets = &to->mailbox->packets;
  mail_t *mail = tr_buf_extend(packets, sizeof *mail);
  packets->failed = false;
  if (!mail) return tr_out_of_memory();
  *mail = (mail_t){to->owner->own_position, *packet};
  mail->packet.failure = TR_OK;
  tr_tensor_move(&packet->payload, &mail->packet.payload);
  if (packets->size == sizeof *mail) {
    tr_event_loop_add_user(receiver->loop);
    tr_grpc_start_batch(receiver->doorbell, NULL, 0, tr_event_tag(&receiver->rung, deliver_mail));
  }
  return TR_OK;
}

static tr_status_t send_packet(tr_peer_t *peer, tr_packet_t *packet) {
  const neighbor_t *to = (neighbor_t *)peer;
  tr_status_t status = unbind(to->owner->memory, &packet->payload);
  tr_lock(&to->mailbox->mutex);
  if (!status) status = post_locked(to, packet);
  tr_unlock(&to->mailbox->mutex);
  tr_packet_deinit(packet);
  return status;
}

static void set_owner(tr_neighbors_t *neighbors, tr_neighbors_t *owner) {
  tr_mailbox_t *mailbox = neighbors->items[neighbors->own_position].mailbox;
  tr_lock(&mailbox->mutex);
  mailbox->owner = owner;
  if (!mailbox->packets.size) tr_buf_deinit(&mailbox->packets);  // Otherwise the doorbell has rung.
  tr_unlock(&mailbox->mutex);
}

tr_status_t tr_neighbors_create(tr_event_loop_t *loop, const char *own_address, tr_memory_t *memory,
                                const tr_dispatcher_t *dispatcher, tr_neighbors_t **out_neighbors) {
  static const tr_class_t type = {"neighbor", NULL};  // The table never gives up its reference.
  *out_neighbors = NULL;
  tr_local_server_t *servers = loop->dialer.local_servers;
  const tr_local_server_t *own = own_address ? tr_dialer_find_local(&loop->dialer, own_address) : NULL;
  size_t count = 0;
  while (own && servers[count].address) count++;
  if (count < 2) return TR_OK;
  tr_neighbors_t *neighbors = *out_neighbors = tr_alloc_array(1, sizeof *neighbors + count * sizeof(neighbor_t));
  if (!neighbors) return tr_out_of_memory();
  *neighbors = (tr_neighbors_t){loop, memory, dispatcher, .own_position = (size_t)(own - servers), .count = count};
  for (size_t i = 0; i < count; i++) {
    neighbors->items[i] =
        (neighbor_t){{.address = servers[i].address, .send = send_packet}, neighbors, &servers[i].mailbox};
    tr_object_init(&neighbors->items[i].peer.object, &type);
  }
  grpc_channel *nowhere = grpc_lame_client_channel_create("", GRPC_STATUS_UNAVAILABLE, "");
  neighbors->doorbell =
      grpc_channel_create_call(nowhere, NULL, GRPC_PROPAGATE_DEFAULTS, loop->queue, grpc_slice_from_static_string("/"),
                               NULL, tr_grpc_deadline(TR_NEVER), NULL);
  grpc_channel_destroy(nowhere);
  set_owner(neighbors, neighbors);
  return TR_OK;
}

tr_peer_t *tr_neighbors_find(tr_neighbors_t *neighbors, const char *address) {
  const tr_dialer_t *dialer = neighbors ? &neighbors->loop->dialer : NULL;
  const tr_local_server_t *server = dialer ? tr_dialer_find_local(dialer, address) : NULL;
  return server ? &neighbors->items[server - dialer->local_servers].peer : NULL;
}

void tr_neighbors_close(tr_neighbors_t *neighbors, tr_status_t reason) {
  if (!neighbors) return;
  set_owner(neighbors, NULL);
  grpc_call_unref(neighbors->doorbell);
  for (size_t i = 0; i < neighbors->count; i++) {
    tr_peer_t *peer = &neighbors->items[i].peer;
    peer->is_lost = true;
    if (i != neighbors->own_position) tr_dispatch_loss(neighbors->dispatcher, peer, reason);
  }
}

void tr_neighbors_destroy(tr_neighbors_t *neighbors) {
  if (neighbors) tr_buf_deinit(&neighbors->spare);
  tr_free(neighbors);
}

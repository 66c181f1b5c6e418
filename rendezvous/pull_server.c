// An order is a pull as the sender sees it: a RecvTensor call, or its like on a link.
#include "base/alloc.h"
#include "base/sweep.h"
#include "proto/worker.pb-c.h"
#include "rendezvous/pull.h"
#include "rpc/grpc/tensors.h"
#include "worker/state.h"
#include "worker/tf_compat/late_failure.h"

enum { RESPONSE_TENSOR = 1 };  // The field of RecvTensorResponse.

typedef struct {
  tr_recv_t recv;
  tr_pull_table_t *depot;
  tr_request_t *request;
} call_order_t;

// Stock tasks want a tensor even in the answer for a dead one.
static tr_status_t write_response(const tr_tensor_t *value, tr_rope_t *response) {
  Tensorflow__TensorProto nothing = TENSORFLOW__TENSOR_PROTO__INIT;
  Tensorflow__RecvTensorResponse message = TENSORFLOW__RECV_TENSOR_RESPONSE__INIT;
  message.send_start_micros = tr_wall_time() / TR_MICROSECOND;
  message.is_dead = !tr_tensor_is_set(value);
  nothing.dtype = (Tensorflow__DataType)TR_FLOAT;
  if (message.is_dead) message.tensor = &nothing;
  tr_message_pack(&message, &response->own);
  if (!message.is_dead) TR_TRY(tr_wire_write_tensor(response, RESPONSE_TENSOR, NULL, value));
  return tr_wire_check_size(response);
}

static void answer_call(tr_recv_t *recv, tr_status_t status) {
  TR_AUTO_FREE call_order_t *order = TR_CONTAINER_OF(recv, call_order_t, recv);
  tr_worker_t *worker = order->depot->worker;
  tr_rope_t response = {0};
  if (!status) status = write_response(&recv->value, &response);
  tr_tensor_release(&recv->value);
  tr_pull_table_release(&order->depot);
  if (status) {
    tr_rope_deinit(&response);
    tr_fail_pull_late(worker, order->request, status);
  } else {
    tr_request_respond(order->request, TR_OK, &response);
  }
}

static tr_status_t take_call(tr_worker_t *worker, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_PULL_TABLE *depot = NULL;
  Tensorflow__RecvTensorRequest *message;
  tr_key_t key;
  uint64_t incarnation;
  TR_TRY(tr_request_unpack(request, &tensorflow__recv_tensor_request__descriptor, &arena, &message));
  TR_TRY(tr_worker_claim_request_id(worker, message->request_id));
  TR_TRY(tr_key_parse(message->rendezvous_key, &key, &incarnation));
  TR_TRY(tr_pull_table_open_for_pull(worker, (uint64_t)message->step_id, incarnation, &depot));
  call_order_t *order = tr_alloc(sizeof *order);
  if (!order) return tr_out_of_memory();
  *order = (call_order_t){.recv = {key, TR_ROUTE_LOCAL, &request->cancel, .done = answer_call},
                          .depot = (tr_pull_table_t *)tr_retain(&depot->object),
                          .request = request};
  tr_rendezvous_recv(&depot->rendezvous, &order->recv);
  return TR_OK;
}

tr_status_t tr_serve_recv_tensor(void *worker, tr_request_t *request) {
  tr_status_t status = take_call(worker, request);
  if (status) tr_fail_pull_late(worker, request, status);
  return TR_OK;
}

// Counted. It is in the worker's table, by the receiver's id for it, until it is answered.
typedef struct {
  tr_object_t object;
  tr_entry_t entry;
  tr_recv_t recv;
  tr_cancel_t withdrawal;
  tr_pull_table_t *depot;
  tr_peer_t *peer;
} link_order_t;

static void destroy(tr_object_t *object) {
  link_order_t *order = (link_order_t *)object;
  tr_cancel_deinit(&order->withdrawal);
  tr_pull_table_release(&order->depot);
  tr_peer_release(order->peer);
  tr_free(order);
}

// Consumes `status`.
static void refuse(tr_peer_t *peer, uint64_t id, tr_status_t status) {
  tr_packet_t packet = {.kind = TR_PACKET_PULLED, .id = id};
  tr_packet_set_status(&packet, status);
  tr_status_free(status);
  tr_peer_notify(peer, &packet);
}

static void answer_on_link(tr_recv_t *recv, tr_status_t status) {
  link_order_t *order = TR_CONTAINER_OF(recv, link_order_t, recv);
  tr_worker_t *worker = order->depot->worker;
  tr_lock(&worker->mutex);
  tr_table_remove(&worker->orders, &order->entry);
  tr_unlock(&worker->mutex);
  tr_packet_t packet = {.kind = TR_PACKET_PULLED, .id = order->entry.hash};
  tr_tensor_move(&recv->value, &packet.payload);
  if (!status) status = order->peer->send(order->peer, &packet);
  if (status) refuse(order->peer, order->entry.hash, status);
  tr_release(&order->object);
}

static void withdraw(void *item, TR_UNUSED void *context) {
  link_order_t *order = item;
  tr_cancel_fire(&order->withdrawal, tr_error(TR_CANCELLED, "the tensor is no longer wanted"));
  tr_release(&order->object);
}

static tr_status_t take_order(tr_worker_t *worker, tr_peer_t *from, const tr_packet_t *packet) {
  static const tr_class_t type = {"order", destroy};
  TR_AUTO_PULL_TABLE *depot = NULL;
  TR_REQUIRE(packet->payload.dtype == TR_UINT64 && packet->payload.count == 1, "the pull names no incarnation");
  TR_TRY(tr_pull_table_open_for_pull(worker, TR_FIELDS(pull, packet)->step,
                                     *(const uint64_t *)tr_tensor_data(&packet->payload), &depot));
  link_order_t *order = tr_alloc(sizeof *order);
  if (!order) return tr_out_of_memory();
  *order =
      (link_order_t){.recv = {TR_FIELDS(pull, packet)->key, TR_ROUTE_LOCAL, &order->withdrawal, .done = answer_on_link},
                     .depot = (tr_pull_table_t *)tr_retain(&depot->object),
                     .peer = tr_peer_retain(from)};
  tr_object_init(&order->object, &type);
  tr_lock(&worker->mutex);
  tr_table_insert(&worker->orders, &order->entry, packet->id);
  tr_unlock(&worker->mutex);
  if (from->is_lost) withdraw(tr_retain(&order->object), NULL);  // The news of that may have passed the table already.
  tr_rendezvous_recv(&depot->rendezvous, &order->recv);
  return TR_OK;
}

void tr_orders_receive(tr_worker_t *worker, tr_peer_t *from, const tr_packet_t *packet) {
  tr_status_t status = take_order(worker, from, packet);
  if (status) refuse(from, packet->id, status);
}

static void *retain_if_from(tr_entry_t *entry, void *peer) {
  link_order_t *order = TR_CONTAINER_OF(entry, link_order_t, entry);
  return order->peer == peer && !tr_cancel_has_fired(&order->withdrawal) ? tr_retain(&order->object) : NULL;
}

void tr_orders_withdraw(tr_worker_t *worker, const tr_peer_t *from, const tr_packet_t *packet) {
  void *order = NULL;
  tr_lock(&worker->mutex);
  for (tr_entry_t *entry = tr_table_find(&worker->orders, packet->id); entry && !order;
       entry = tr_table_find_next(entry))
    order = retain_if_from(entry, (void *)from);
  tr_unlock(&worker->mutex);
  if (order) withdraw(order, NULL);
}

void tr_orders_lose_peer(tr_worker_t *worker, const tr_peer_t *peer) {
  tr_table_sweep(&worker->orders, &worker->mutex, retain_if_from, withdraw, (void *)peer);
}

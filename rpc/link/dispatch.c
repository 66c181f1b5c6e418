#include "rpc/link/dispatch.h"

#include <assert.h>

void tr_dispatcher_add(tr_dispatcher_t *dispatcher, tr_receiver_t receiver) {
  assert(dispatcher->receiver_count < TR_MAX_RECEIVERS);
  dispatcher->receivers[dispatcher->receiver_count++] = receiver;
  for (const tr_packet_handler_t *handler = receiver.handlers; handler && handler->receive; handler++) {
    assert(handler->kind != TR_PACKET_HEARTBEAT && handler->kind < TR_MAX_PACKET_KINDS);
    assert(!dispatcher->kinds[handler->kind].handler);
    dispatcher->kinds[handler->kind].handler = handler;
    dispatcher->kinds[handler->kind].context = receiver.context;
  }
}

bool tr_dispatch_place(const tr_dispatcher_t *dispatcher, tr_packet_t *packet, tr_dtype_t dtype, int64_t count) {
  const tr_packet_handler_t *handler = dispatcher->kinds[packet->kind].handler;
  return handler && handler->place && handler->place(dispatcher->kinds[packet->kind].context, packet, dtype, count);
}

void tr_dispatch_loss(const tr_dispatcher_t *dispatcher, tr_peer_t *peer, tr_status_t reason) {
  for (int i = dispatcher->receiver_count - 1; i >= 0; i--) {
    const tr_receiver_t *receiver = &dispatcher->receivers[i];
    if (receiver->lose) receiver->lose(receiver->context, peer, reason);
  }
}

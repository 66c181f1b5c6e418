// Hands tensors from producers to consumers within one step, first in first out for each key. Thread-safe.
//
// Tensors are pushed: a send for another task goes out through the transport at once, and that task delivers it to
// its own rendezvous, where it waits for its receive or finds it waiting.
#pragma once

#include "base/cancel.h"
#include "base/table.h"
#include "tensor/tensor.h"

typedef struct {
  uint64_t edge;  // Below 2^63.
  uint64_t frame;
  uint64_t iteration;
} tr_key_t;

typedef struct {
  tr_key_t key;
  tr_tensor_t value;  // Empty for a dead tensor.
  bool wants_ack;     // See tr_credit_spend.
} tr_tensor_message_t;

// The other end of an edge: one of these, or a number that the transport understands. Those from TR_ROUTE_PULLED
// down are for edges whose tensors wait at the sender until the receiver asks for them.
typedef int32_t tr_route_t;
enum { TR_ROUTE_LOCAL = -1, TR_ROUTE_CLIENT = -2, TR_ROUTE_PULLED = -3 };

struct tr_recv;

typedef struct tr_transport {
  // Consumes the message's value. Never blocks. It may set `wants_ack`, to make the sender wait for one.
  tr_status_t (*push)(struct tr_transport *transport, tr_route_t route, tr_tensor_message_t *message);
  // Does the work of tr_rendezvous_recv for a pulled route.
  void (*pull)(struct tr_transport *transport, struct tr_recv *recv);
} tr_transport_t;

// Private to the rendezvous.
typedef struct {
  tr_entry_t entry;  // Only the oldest item of a key is in the table.
  tr_list_t ring;    // The items of a key: all messages or all receives.
  tr_key_t key;
  bool is_oldest;
  bool is_receive;
  bool is_waiting;
} tr_waiter_t;

// Start from a zeroed one, and set the transport if any route is not local.
typedef struct {
  tr_transport_t *transport;
  tr_mutex_t mutex;  // Guards the rest.
  tr_table_t waiting;
  tr_status_t abort_status;
} tr_rendezvous_t;

// The caller owns this and keeps it alive until `done` starts.
typedef struct tr_recv {
  tr_key_t key;
  tr_route_t route;                                        // Where an ack goes.
  tr_cancel_t *cancel;                                     // Optional; a deadline is a timer that fires it.
  void (*done)(struct tr_recv *recv, tr_status_t status);  // Consumes `status`. Must not block.
  tr_tensor_t value;  // On success it belongs to the caller; empty for a dead tensor.

  tr_rendezvous_t *rendezvous;  // These three are private.
  tr_waiter_t waiter;
  tr_watch_t watch;
} tr_recv_t;

// No receive may be waiting.
void tr_rendezvous_deinit(tr_rendezvous_t *rendezvous);

// Consumes the message's value. Never blocks. After an abort, a local send fails with the abort's status.
tr_status_t tr_rendezvous_send(tr_rendezvous_t *rendezvous, tr_route_t route, tr_tensor_message_t *message);

// Never blocks. Calls `done` exactly once, on any thread, perhaps before returning, with no lock held.
// Ends with OK, the token's reason or the abort's status. A failed receive uses up no tensor.
void tr_rendezvous_recv(tr_rendezvous_t *rendezvous, tr_recv_t *recv);

// Consumes `status`. Fails all receives, now and later, and drops the waiting tensors. The first abort counts.
void tr_rendezvous_abort(tr_rendezvous_t *rendezvous, tr_status_t status);

// Calls `visit` for each receive that waits, with the rendezvous's lock held.
void tr_rendezvous_visit_receives(tr_rendezvous_t *rendezvous, void (*visit)(void *context, const tr_recv_t *recv),
                                  void *context);

// Credits bound what a loop can park at a slow receiver. An edge may send a window of bytes freely; the tensor that
// ends the window asks for an ack, which goes out when it is received. Its sender waits for that on the ack's
// key, and so holds its iteration. No tensor is ever held back, so credits cannot deadlock a step.
enum { TR_CREDIT_WINDOW = 1 << 20 };

// `spent` starts at zero for each step and edge. Returns whether the tensor should ask for an ack.
bool tr_credit_spend(size_t *spent, const tr_tensor_t *value);

static inline tr_key_t tr_ack_key(tr_key_t key) {
  return (tr_key_t){key.edge | UINT64_C(1) << 63, key.frame, key.iteration};
}

// The table in which the sends of one step meet its receives, first in first out for each key. Thread-safe.
//
// A tensor waits here for its receive, or finds the receive waiting. An edge that leaves this task goes through a
// transport (rendezvous/step_transport.h), which either pushes the tensor to the other task's rendezvous at once, or
// parks it until that task pulls it.
#pragma once

#include "base/cancel.h"
#include "base/table.h"
#include "tensor/tensor.h"

// Identifies one tensor of a step: its edge, and the loop iteration in which it was sent.
typedef struct {
  uint64_t edge;  // Below 2^63. The top bit marks the key of an ack.
  uint64_t frame;
  uint64_t iteration;
} tr_key_t;

typedef struct {
  tr_key_t key;
  tr_tensor_t value;  // Empty for a dead tensor.
  bool wants_ack;     // The receive that takes the tensor sends a dead tensor back under tr_ack_key(key).
} tr_tensor_message_t;

static inline tr_key_t tr_ack_key(tr_key_t key) {
  return (tr_key_t){key.edge | UINT64_C(1) << 63, key.frame, key.iteration};
}

typedef enum {
  TR_ROUTE_LOCAL,   // Both ends of the edge use the same rendezvous.
  TR_ROUTE_CLIENT,  // The edge is a feed or a fetch, and its other end is the step's master.
  TR_ROUTE_PUSHED,  // The other end is on another task, and the sender ships the tensor at once.
  TR_ROUTE_PULLED,  // The other end is on another task, and the tensor waits at the sender until it is asked for.
} tr_route_kind_t;

// Says where the other end of an edge is. A zeroed route is local.
typedef struct {
  tr_route_kind_t kind;
  int32_t index;  // For a pushed or a pulled route: its number among the transport's routes of that kind.
} tr_route_t;

#define TR_LOCAL_ROUTE ((tr_route_t){.kind = TR_ROUTE_LOCAL})

struct tr_recv;

// Serves the routes that are not local.
typedef struct tr_transport {
  // Consumes the message's value, and never blocks. It may set `wants_ack`, to make the sender wait for an ack.
  tr_status_t (*send)(struct tr_transport *transport, tr_route_t route, tr_tensor_message_t *message);
  // Does the work of tr_rendezvous_recv for a pulled route.
  void (*pull)(struct tr_transport *transport, struct tr_recv *recv);
} tr_transport_t;

// A tensor or a receive that waits in the table. Private to the rendezvous.
typedef struct {
  tr_entry_t entry;  // Only the oldest waiter of a key is in the hash table.
  tr_list_t ring;    // Links the waiters of a key, which are either all tensors or all receives.
  tr_key_t key;
  bool is_oldest;
  bool is_receive;
  bool is_waiting;
} tr_waiter_t;

// Start from a zeroed one, and set the transport if any route is not local.
typedef struct {
  tr_transport_t *transport;
  tr_mutex_t mutex;  // Guards `waiting` and `abort_status`.
  tr_table_t waiting;
  tr_status_t abort_status;
} tr_rendezvous_t;

// One receive. The caller owns it and keeps it alive until `done` starts.
typedef struct tr_recv {
  tr_key_t key;
  tr_route_t route;                                        // Leads to the sender, where an ack goes.
  tr_cancel_t *cancel;                                     // Optional. A deadline is a timer that fires it.
  void (*done)(struct tr_recv *recv, tr_status_t status);  // Consumes `status`. Must not block.
  tr_tensor_t value;  // On success it belongs to the caller. It is empty for a dead tensor.

  // Private to the rendezvous.
  tr_rendezvous_t *rendezvous;
  tr_waiter_t waiter;
  tr_watch_t watch;
} tr_recv_t;

// Drops the tensors that are still parked. No receive may be waiting.
void tr_rendezvous_deinit(tr_rendezvous_t *rendezvous);

// Consumes the message's value, and never blocks. After an abort, a local send fails with the abort's status.
tr_status_t tr_rendezvous_send(tr_rendezvous_t *rendezvous, tr_route_t route, tr_tensor_message_t *message);

// Never blocks. Calls `done` exactly once, on any thread, perhaps before returning, with no lock held.
// Ends with OK, the token's reason or the abort's status. A failed receive uses up no tensor.
void tr_rendezvous_recv(tr_rendezvous_t *rendezvous, tr_recv_t *recv);

// Consumes `status`. Fails the receives that wait and all later ones, and drops the parked tensors. Later receives
// and sends get the status of the first abort.
void tr_rendezvous_abort(tr_rendezvous_t *rendezvous, tr_status_t status);

// Calls `visit` for each receive that waits, with the rendezvous's lock held.
void tr_rendezvous_visit_receives(tr_rendezvous_t *rendezvous, void (*visit)(void *context, const tr_recv_t *recv),
                                  void *context);

// Presents the other tasks of this process as peers. A packet goes into the receiver's queue and is handled on its
// network thread, as if a link had brought it. But nothing is encoded, and both tasks share a tensor's buffer.
// Thread-safe.
#pragma once

#include "rpc/grpc/event_loop.h"
#include "rpc/link/dispatch.h"

typedef struct tr_in_process_peers tr_in_process_peers_t;

// Opens the queue of the local server at `own_address`. Gives NULL unless the loop's dialer lists that server and at
// least one more. The dispatcher is borrowed.
tr_status_t tr_in_process_peers_create(tr_event_loop_t *loop, const char *own_address, tr_memory_t *memory,
                                       const tr_dispatcher_t *dispatcher, tr_in_process_peers_t **out_peers);

// Returns a borrowed peer, or NULL if no task of this process has that address. `peers` may be NULL.
tr_peer_t *tr_in_process_peers_find(tr_in_process_peers_t *peers, const char *address);

// Marks all peers as lost and dispatches their loss with `reason`, which is borrowed. Their packets that have not been
// handled are dropped.
void tr_in_process_peers_close(tr_in_process_peers_t *peers, tr_status_t reason);

// Call this once the peers are closed and released, and the loop is drained.
void tr_in_process_peers_destroy(tr_in_process_peers_t *peers);

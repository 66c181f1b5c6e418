// The other tasks of this process, as peers. A packet goes into the receiver's mailbox and is handled on its network
// thread, as if a link had brought it. But nothing is encoded, and both tasks share a tensor's buffer. Thread-safe.
#pragma once

#include "rpc/grpc/event_loop.h"
#include "rpc/link/dispatch.h"

typedef struct tr_in_process_peers tr_in_process_peers_t;

// Opens the mailbox of `own_address` among the loop's local servers. Gives NULL if that is not one of several there.
// The dispatcher is borrowed.
tr_status_t tr_in_process_peers_create(tr_event_loop_t *loop, const char *own_address, tr_memory_t *memory,
                                       const tr_dispatcher_t *dispatcher, tr_in_process_peers_t **out_peers);

// Borrowed. NULL if no task of this process has that address.
tr_peer_t *tr_in_process_peers_find(tr_in_process_peers_t *peers, const char *address);

// Loses all of them with the borrowed `reason`, and drops their packets that have not been handled.
void tr_in_process_peers_close(tr_in_process_peers_t *peers, tr_status_t reason);

// After they are closed, the loop is drained and all peers are released.
void tr_in_process_peers_destroy(tr_in_process_peers_t *peers);

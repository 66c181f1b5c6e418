// The other tasks of this process, as peers. A packet goes into the receiver's mailbox and is handled on its network
// thread, as if a link had brought it. But nothing is encoded, and both tasks share a tensor's buffer. Thread-safe.
#pragma once

#include "rpc/link/links.h"

typedef struct tr_neighbors tr_neighbors_t;

// Opens the mailbox of `own_address` among the loop's local servers. Gives NULL if that is not one of several there.
// The dispatcher is borrowed.
tr_status_t tr_neighbors_create(tr_event_loop_t *loop, const char *own_address, tr_memory_t *memory,
                                const tr_dispatcher_t *dispatcher, tr_neighbors_t **out_neighbors);

// Borrowed. NULL if no task of this process has that address.
tr_peer_t *tr_neighbors_find(tr_neighbors_t *neighbors, const char *address);

// Loses all of them with the borrowed `reason`, and drops their packets that have not been handled.
void tr_neighbors_close(tr_neighbors_t *neighbors, tr_status_t reason);

// After they are closed, the loop is drained and all peers are released.
void tr_neighbors_destroy(tr_neighbors_t *neighbors);

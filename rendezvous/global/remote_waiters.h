// Serves the sends and receives that other tasks make at this task's home. Thread-safe.
//
// A remote receive only leases its tensor. Its task ends the lease when the tensor has arrived, and says whether the
// step still wanted it. So a receive that is cancelled while the tensor is on its way takes nothing.
#pragma once

#include "rendezvous/global/home.h"
#include "rpc/link/dispatch.h"

// The fields are private to remote_waiters.c.
typedef struct {
  tr_global_home_t *home;
  tr_table_t by_request_id;  // Guarded by the home's lock.
} tr_remote_waiters_t;

// Registers the packets that a home receives. Borrows `home`.
void tr_remote_waiters_init(tr_remote_waiters_t *waiters, tr_global_home_t *home, tr_dispatcher_t *dispatcher);

// Call this once the links are closed.
void tr_remote_waiters_deinit(tr_remote_waiters_t *waiters);

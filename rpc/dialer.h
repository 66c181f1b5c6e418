// How a process reaches servers.
#pragma once

#include "rpc/tls.h"
#include "rpc/users.h"

// A server of this process, which calls reach in memory. It needs no port, and its address is only a name.
typedef struct tr_local_server {
  const char *address;
  struct tr_listener *listener;
  const struct tr_local_server *next;
} tr_local_server_t;

// All that it points to is borrowed. A zeroed one dials in plaintext, and trusts whoever answers.
typedef struct {
  const tr_tls_t *tls;
  tr_users_t *users;  // Only these may own the other end of a link on loopback, since a link serves both directions.

  // Where the list starts. It must not change after the first call, and none of its servers may stop before all who
  // dial them have stopped making calls.
  const tr_local_server_t *const *local_servers;
} tr_dialer_t;

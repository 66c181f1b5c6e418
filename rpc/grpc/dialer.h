// How a process reaches servers.
#pragma once

#include "base/buf.h"
#include "base/sync.h"
#include "rpc/grpc/tls.h"
#include "rpc/grpc/users.h"

// Private to rpc/link/in_process.c. A zeroed one is closed.
typedef struct {
  tr_mutex_t mutex;  // Guards the rest.
  struct tr_in_process_peers *owner;
  tr_buf_t packets;
} tr_local_queue_t;

// A server of this process, which calls and packets reach in memory. It needs no port, and its address is only a name.
typedef struct {
  const char *address;
  struct tr_listener *listener;
  tr_local_queue_t queue;
} tr_local_server_t;

// All that it points to is borrowed. A zeroed one dials in plaintext, and trusts whoever answers.
typedef struct {
  const tr_tls_t *tls;
  tr_users_t *users;  // Only these may own the other end of a link or a unary call on loopback.

  // Up to a zeroed row. They are all listed before the first starts, and the list outlives them. None may be destroyed
  // before all who dial it have stopped making calls.
  tr_local_server_t *local_servers;
} tr_dialer_t;

static inline tr_local_server_t *tr_dialer_find_local(const tr_dialer_t *dialer, const char *address) {
  for (tr_local_server_t *server = dialer->local_servers; server && server->address; server++) {
    if (strcmp(server->address, address) == 0) return server;
  }
  return NULL;
}

// Says how a process reaches servers: with which TLS identity, whom it trusts, and which servers are its own.
#pragma once

#include "base/buf.h"
#include "base/sync.h"
#include "rpc/grpc/tls.h"
#include "rpc/grpc/users.h"

// The packets that other tasks of this process have sent to a server. It is private to rpc/link/in_process.c. A zeroed
// one accepts no packets.
typedef struct {
  tr_mutex_t mutex;  // Guards the fields below.
  struct tr_in_process_peers *owner;
  tr_buf_t packets;
} tr_local_queue_t;

// A server of this process, which calls and packets reach in memory. It needs no port, and its address is only a name.
typedef struct {
  const char *address;
  struct tr_listener *listener;
  tr_local_queue_t queue;
} tr_local_server_t;

// A dialer borrows all that it points to. A zeroed one dials in plaintext, and trusts whoever answers.
typedef struct {
  const tr_tls_t *tls;
  tr_users_t *users;  // Only these users may own the other end of a link or a unary call on loopback.

  // The list ends with a zeroed row. It must be complete before the first server starts, and must outlive all of them.
  // A server may be destroyed only after all who dial it have stopped making calls.
  tr_local_server_t *local_servers;
} tr_dialer_t;

static inline tr_local_server_t *tr_dialer_find_local(const tr_dialer_t *dialer, const char *address) {
  for (tr_local_server_t *server = dialer->local_servers; server && server->address; server++) {
    if (strcmp(server->address, address) == 0) return server;
  }
  return NULL;
}

// The users of this machine that a server without TLS serves: its own, root, and those that it is told to. The kernel
// knows who owns the other end of a connection that stays on the machine. Thread-safe.
#pragma once

#include "base/status.h"
#include "rpc/grpc/socket.h"

typedef struct tr_users tr_users_t;

// `names` are users' names or numbers, up to a NULL, and may be NULL. Fails if the kernel does not tell owners.
tr_status_t tr_users_create(const char *const *names, tr_users_t **out_users);
void tr_users_destroy(tr_users_t *users);

// OK only if one of the users owns the other end. UNAVAILABLE if the connection has ended, and otherwise
// PERMISSION_DENIED with what is known of the owner, such as "it belongs to user 1001". Never blocks.
tr_status_t tr_users_check(tr_users_t *users, tr_socket_t socket);

#define TR_USERS_RULE                                                                                                  \
  "without TLS, a Tryst server works only with its own user and root; start it with --allow-user NAME, with TLS (see " \
  "`tryst certs --help`), or with --insecure if you trust all who can reach it"

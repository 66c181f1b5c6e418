// The users of this machine that a server without TLS serves: its own user, root, and those that it is told to allow.
// The kernel knows who owns the other end of a connection that stays on the machine. Thread-safe.
#pragma once

#include "base/status.h"
#include "rpc/grpc/socket.h"

typedef struct tr_users tr_users_t;

// `names` lists users by name or number, ends with NULL, and may itself be NULL. Fails if the kernel cannot report who
// owns a socket.
tr_status_t tr_users_create(const char *const *names, tr_users_t **out_users);
void tr_users_destroy(tr_users_t *users);

// Returns OK only if one of the users owns the other end. Fails with UNAVAILABLE if the connection has ended, and
// otherwise with PERMISSION_DENIED and what is known of the owner, such as "it belongs to user 1001". Never blocks.
tr_status_t tr_users_check(tr_users_t *users, tr_socket_t socket);

#define TR_USERS_RULE                                                                                                  \
  "without TLS, a Tryst server works only with its own user and root; start it with --allow-user NAME, with TLS (see " \
  "`tryst certs --help`), or with --insecure if you trust all who can reach it"

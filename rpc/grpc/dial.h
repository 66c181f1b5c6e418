// Opens a gRPC channel, and finds the socket under it. Thread-safe.
#pragma once

#include "rpc/grpc/dialer.h"
#include "rpc/grpc/grpc.h"
#include "rpc/grpc/socket.h"

// Silence is measured in periodic checks and not in time, so that a process that was itself frozen does not blame its
// peers.
enum { TR_CHECKS_PER_TIMEOUT = 7 };
#define TR_SILENCE_FORMAT "it has been silent for %g s"

// Whether a call's code proves that a server has answered. gRPC can produce most other codes on the calling side too.
static inline bool tr_is_answer(tr_code_t code) { return code == TR_CODE_OK || code == TR_UNIMPLEMENTED; }

typedef struct {
  grpc_channel *channel;
  int64_t time;  // When the channel was opened.
  bool is_in_process;
  tr_users_t *users;
  struct tr_socket_log *sockets;  // NULL if the server is in this process, or if memory has run out.
} tr_dial_t;

// The channel connects at its first call. If there is no memory to open it, its calls fail.
tr_dial_t tr_dial_open(const tr_dialer_t *dialer, const char *address);
void tr_dial_close(tr_dial_t *dial);

// Returns the channel's socket, or a zeroed one unless the channel is connected over a network.
tr_socket_t tr_dial_socket(const tr_dial_t *dial);

// Call this once the other side has answered, and before trusting the answer. It fails as tr_users_check does if that
// side is on loopback and belongs to none of the dialer's users, since anybody can take the port of a task that is
// down.
tr_status_t tr_dial_check_owner(const tr_dial_t *dial);

grpc_connectivity_state tr_dial_state(const tr_dial_t *dial);

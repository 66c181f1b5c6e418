// A gRPC channel, and the socket under it. Thread-safe.
#pragma once

#include "rpc/grpc/dialer.h"
#include "rpc/grpc/grpc.h"
#include "rpc/grpc/socket.h"

// Silence is counted in beats and not in time, so that a process that was itself frozen does not blame its peers.
enum { TR_CHECKS_PER_TIMEOUT = 7 };
#define TR_SILENCE_FORMAT "it has been silent for %g s"

// Whether a call's code shows that a server has answered. Most others can also come from this side.
static inline bool tr_is_answer(tr_code_t code) { return code == TR_CODE_OK || code == TR_UNIMPLEMENTED; }

typedef struct {
  grpc_channel *channel;
  int64_t time;  // When it was made.
  bool is_in_process;
  tr_users_t *users;
  struct tr_socket_log *sockets;  // NULL if it is in this process, or if memory has run out.
} tr_dial_t;

// Connects at the first call. If there is no memory, calls fail.
tr_dial_t tr_dial_open(const tr_dialer_t *dialer, const char *address);
void tr_dial_close(tr_dial_t *dial);

// A zeroed one unless it is connected over a network.
tr_socket_t tr_dial_socket(const tr_dial_t *dial);

// Call it once the other side has answered, and before believing the answer. Fails as tr_users_check does if that side
// is on loopback and belongs to none of the dialer's users, since anybody can take the port of a task that is down.
tr_status_t tr_dial_check_owner(const tr_dial_t *dial);

grpc_connectivity_state tr_dial_state(const tr_dial_t *dial);

// A gRPC channel, and the socket under it. Thread-safe.
#pragma once

#include "rpc/dialer.h"
#include "rpc/grpc.h"
#include "rpc/socket.h"

// Silence is counted in beats and not in time, so that a process that was itself frozen does not blame its peers.
enum { TR_BEATS_PER_TIMEOUT = 7 };
#define TR_SILENCE_FORMAT "it has been silent for %g s"

typedef struct {
  grpc_channel *channel;
  int64_t time;  // When it was made.
  bool is_in_process;
  struct tr_socket_log *sockets;  // NULL if it is in this process, or if memory has run out.
} tr_dial_t;

// Connects at the first call. If there is no memory, calls fail.
tr_dial_t tr_dial_open(const tr_dialer_t *dialer, const char *address);
void tr_dial_close(tr_dial_t *dial);

// A zeroed one unless it is connected over a network.
tr_socket_t tr_dial_socket(const tr_dial_t *dial);

grpc_connectivity_state tr_dial_state(const tr_dial_t *dial);

// A thread that accepts a port's connections. gRPC's own listener is not used, since it stops for good the first time
// that accept fails.
#pragma once

#include <stdint.h>

#include "rpc/grpc/port.h"

typedef struct tr_acceptor tr_acceptor_t;

// The callbacks run on the acceptor's thread.
typedef struct {
  void *context;
  void (*take)(void *context, int socket);  // Consumes the socket, which is non-blocking.

  // Called with the cause when connections can no longer be accepted, and later with OK once all that waited have been.
  // Borrows `error`.
  void (*report)(void *context, tr_status_t error);

  // Called `check_interval` after a connection has been accepted, and again at that interval for as long as it returns
  // true.
  bool (*check_liveness)(void *context);
  int64_t check_interval;
} tr_acceptor_options_t;

// Borrows the port. Nothing is accepted before tr_acceptor_start.
tr_status_t tr_acceptor_create(const tr_port_t *port, tr_acceptor_options_t options, tr_acceptor_t **out_acceptor);

void tr_acceptor_start(tr_acceptor_t *acceptor);

// No callback runs after this.
void tr_acceptor_destroy(tr_acceptor_t *acceptor);

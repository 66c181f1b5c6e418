// A thread that accepts a port's connections. gRPC's own would stop for good at the first failure of accept.
#pragma once

#include <stdint.h>

#include "rpc/grpc/port.h"

typedef struct tr_acceptor tr_acceptor_t;

// The callbacks run on the acceptor's thread.
typedef struct {
  void *context;
  void (*take)(void *context, int socket);  // Consumes the socket, which does not block.

  // Says why connections have begun to wait, and later with OK that all have been taken. Borrows `obstacle`.
  void (*report)(void *context, tr_status_t error);

  // Follows a connection after `beat_interval`, and then repeats for as long as it returns true.
  bool (*check_liveness)(void *context);
  int64_t check_interval;
} tr_acceptor_options_t;

// Borrows the port, and accepts nothing yet.
tr_status_t tr_acceptor_create(const tr_port_t *port, tr_acceptor_options_t options, tr_acceptor_t **out_acceptor);

void tr_acceptor_start(tr_acceptor_t *acceptor);

// No callback runs after this.
void tr_acceptor_destroy(tr_acceptor_t *acceptor);

// Opens the sockets that listen at one address.
#pragma once

#include "base/status.h"

enum { TR_MAX_PORT_SOCKETS = 16 };

typedef struct {
  int sockets[TR_MAX_PORT_SOCKETS];  // They are non-blocking. Those for IPv4 come first.
  int count;
  int number;
} tr_port_t;

// Says what the host 0.0.0.0 stands for. A gRPC server takes it to include IPv6.
typedef enum { TR_ZEROS_ARE_IPV4, TR_ZEROS_ARE_EVERYWHERE } tr_wildcard_t;

// Listens at "HOST:PORT", on each of the host's addresses that this machine has. "[::]" stands for IPv4 and IPv6, as
// far as the kernel has them. Port 0 picks a free port. An error gives only the cause, and not the address.
tr_status_t tr_port_open(const char *address, tr_wildcard_t wildcard, tr_port_t *out_port);

// Accepts a zeroed port. `number` stays as it is.
void tr_port_close(tr_port_t *port);

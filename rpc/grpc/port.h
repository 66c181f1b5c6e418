// The sockets that listen at one address.
#pragma once

#include "base/status.h"

enum { TR_MAX_PORT_SOCKETS = 16 };

typedef struct {
  int sockets[TR_MAX_PORT_SOCKETS];  // They do not block. Those for IPv4 come first.
  int count;
  int number;
} tr_port_t;

// What the host 0.0.0.0 stands for. gRPC's servers take IPv6 there too.
typedef enum { TR_ZEROS_ARE_IPV4, TR_ZEROS_ARE_EVERYWHERE } tr_wildcard_t;

// Listens at "HOST:PORT", on each of the host's addresses that this machine has. "[::]" stands for both families,
// as far as the kernel has them. Port 0 picks a free one. An error gives only the cause.
tr_status_t tr_port_open(const char *address, tr_wildcard_t wildcard, tr_port_t *out_port);

// Accepts a zeroed one, and keeps the number.
void tr_port_close(tr_port_t *port);

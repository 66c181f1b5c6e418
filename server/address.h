// Helpers for the "HOST:PORT" addresses that a server listens on.
#pragma once

#include "base/arena.h"

// Gives the host of "HOST:PORT" or "[IPV6]:PORT", without brackets. It lives in `arena`.
tr_status_t tr_address_host(const char *address, tr_arena_t *arena, const char **out_host);

// Returns the part before the last colon, brackets included. The address must have a port.
static inline tr_str_t tr_address_without_port(const char *address) {
  return (tr_str_t){address, (size_t)(strrchr(address, ':') - address)};
}

// The port may be left out. The only host name that counts as loopback is "localhost", since any other name may resolve
// to a different address next time.
bool tr_address_is_loopback(const char *address);

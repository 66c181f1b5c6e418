#pragma once

#include "base/arena.h"

// The host of "HOST:PORT" or "[IPV6]:PORT", without brackets.
tr_status_t tr_address_host(const char *address, tr_arena_t *arena, const char **out_host);

// The address must have a port.
static inline tr_str_t tr_address_without_port(const char *address) {
  return (tr_str_t){address, (size_t)(strrchr(address, ':') - address)};
}

// The port may be left out. Of names only "localhost" counts: any other may resolve to something else the next time.
bool tr_address_is_loopback(const char *address);

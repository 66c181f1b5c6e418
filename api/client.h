// The library's client: a connection to a master, which is either remote or one of the client's embedded tasks.
#pragma once

#include "api/api.h"
#include "rpc/grpc/async_client.h"
#include "rpc/grpc/channel.h"
#include "server/embedded.h"
#include "server/security.h"

struct tryst_client {
  tr_arena_t arena;
  const char *address;  // The master's address.
  tr_security_t security;
  tr_channel_t *channel;   // For blocking calls.
  tr_embedded_t embedded;  // Has no tasks if the master is remote.

  tr_mutex_t mutex;  // Guards the creation of `loop`, `timers` and `async_client`.
  tr_event_loop_t *loop;
  tr_timers_t *timers;
  tr_async_client_t *async_client;
};

// Opens another channel to the master. The caller must destroy it before the client.
tr_status_t tr_client_open_channel(tryst_client_t *client, tr_channel_t **out_channel);

// Gives the async client, for calls that do not block. The first use creates it and starts its threads. The client owns
// it.
tr_status_t tr_client_async_client(tryst_client_t *client, tr_async_client_t **out_async_client);

// Consumes `status`, and adds the target's address to it if the target could not be reached or is not Tryst.
tr_status_t tr_blame_target(const tryst_client_t *client, tr_status_t status);

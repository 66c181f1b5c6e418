// A way to a master, which may be one of the tasks that the client has embedded.
#pragma once

#include "api/api.h"
#include "rpc/grpc/channel.h"
#include "rpc/grpc/unary.h"
#include "server/embedded.h"
#include "server/security.h"

struct tryst_client {
  tr_arena_t arena;
  const char *address;  // The master's.
  tr_security_t security;
  tr_channel_t *channel;
  tr_embedded_t embedded;

  tr_mutex_t mutex;  // Guards the making of the rest.
  tr_event_loop_t *loop;
  tr_timers_t *timers;
  tr_async_client_t *async_client;
};

// A further channel to the master, which the caller destroys before the client.
tr_status_t tr_client_open_channel(tryst_client_t *client, tr_channel_t **out_channel);

// For calls that do not block. Their threads start when they are first needed.
tr_status_t tr_client_async_client(tryst_client_t *client, tr_async_client_t **out_async_client);

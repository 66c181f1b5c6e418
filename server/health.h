// Serves grpc.health.v1.Health. Thread-safe.
#pragma once

#include "base/list.h"
#include "base/sync.h"
#include "rpc/grpc/listener.h"

#define TR_ACCEPT_ERROR_FORMAT "cannot accept connections: %s"

// Start from a zeroed one. It outlives the listener's calls, and needs no clean-up.
typedef struct {
  const tr_listener_t *listener;
  tr_mutex_t mutex;  // Guards the rest.
  tr_list_t watchers;
  bool is_serving;         // It has started, and is not stopping.
  char accept_error[160];  // Why it cannot accept connections for now, or empty.
} tr_health_t;

// Before the listener's start.
tr_status_t tr_health_add_service(tr_health_t *health, tr_listener_t *listener);

bool tr_health_is_serving(tr_health_t *health);

// UNAVAILABLE with the reason, unless a new client would be served.
tr_status_t tr_health_check(tr_health_t *health);

// Borrows `accept_error`, which is OK once the server accepts connections again. Tells all who watch.
void tr_health_set_accept_error(tr_health_t *health, tr_status_t accept_error);

// Tells all who watch, and ends their calls.
void tr_health_stop(tr_health_t *health);

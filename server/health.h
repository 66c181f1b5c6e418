// Tracks whether a server is serving, and reports that through grpc.health.v1.Health. Thread-safe.
#pragma once

#include "base/list.h"
#include "base/sync.h"
#include "rpc/grpc/listener.h"

#define TR_ACCEPT_ERROR_FORMAT "cannot accept connections: %s"

// Start from a zeroed one. It must outlive the listener's calls, and needs no clean-up.
typedef struct {
  const tr_listener_t *listener;
  tr_mutex_t mutex;        // Guards `watchers`, `is_serving` and `accept_error`.
  tr_list_t watchers;      // The open Watch calls.
  bool is_serving;         // The server has started and is not stopping.
  char accept_error[160];  // Why the server cannot accept connections for now, or empty if it can.
} tr_health_t;

// Adds the service's methods, and marks the server as serving. Call this before the listener starts.
tr_status_t tr_health_add_service(tr_health_t *health, tr_listener_t *listener);

bool tr_health_is_serving(tr_health_t *health);

// Returns OK if a new client would be served, and otherwise UNAVAILABLE with the reason.
tr_status_t tr_health_check(tr_health_t *health);

// Records why the server cannot accept connections, or with OK that it can again, and notifies the Watch calls. Borrows
// `accept_error`.
void tr_health_set_accept_error(tr_health_t *health, tr_status_t accept_error);

// Marks the server as stopping. Each Watch call is notified and then ended.
void tr_health_stop(tr_health_t *health);

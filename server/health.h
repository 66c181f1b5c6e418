// Serves grpc.health.v1.Health. Thread-safe.
#pragma once

#include "base/list.h"
#include "base/sync.h"
#include "rpc/listener.h"

// Start from a zeroed one. It outlives the listener's calls, and needs no clean-up.
typedef struct {
  const tr_listener_t *listener;
  tr_mutex_t mutex;  // Guards the rest.
  tr_list_t watchers;
  bool is_serving;
} tr_health_t;

// Before the listener's start.
tr_status_t tr_health_add_service(tr_health_t *health, tr_listener_t *listener);

bool tr_health_is_serving(tr_health_t *health);

// Tells all who watch, and ends their calls.
void tr_health_stop(tr_health_t *health);

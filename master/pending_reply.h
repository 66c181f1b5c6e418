// A call that waits for tasks. If its client cancels it or its deadline nears, it is answered at once, while what it
// waits for goes on. Thread-safe.
#pragma once

#include "master/state.h"

typedef struct {
  tr_master_t *master;
  const void *subject;
  tr_request_t *request;
  atomic_bool is_taken;  // Whoever sets it answers the request.
  tr_watch_t watch;
  tr_timer_t timer;
} tr_pending_t;

// Takes the request over. `subject` is the context of the inquiry that it waits for.
void tr_pending_begin(tr_pending_t *pending, tr_master_t *master, tr_request_t *request, const void *subject);

// Gives the request back, or NULL if it has been answered. Afterwards `pending` may be freed.
tr_request_t *tr_pending_end(tr_pending_t *pending);

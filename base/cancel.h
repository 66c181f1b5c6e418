// Tells those who wait that their work is no longer wanted, and why. Start from a zeroed token. Thread-safe.
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "base/status.h"
#include "base/sync.h"

typedef struct tr_watch {
  tr_list_t link;
  void (*hook)(struct tr_watch *watch);
} tr_watch_t;

typedef struct {
  _Atomic(tr_status_t) reason;  // Written once, under `mutex`.
  tr_mutex_t mutex;             // Guards the rest.
  tr_list_t watches;
  tr_watch_t *running;
  pthread_t firing_thread;
  tr_condition_t hook_returned;
} tr_cancel_t;

void tr_cancel_deinit(tr_cancel_t *cancel);

// Consumes `reason`. The first call runs every hook, on this thread and with no lock held, and returns true.
// The caller keeps the token alive until it returns.
bool tr_cancel_fire(tr_cancel_t *cancel, tr_status_t reason);

// Relaxed: this is only a hint to stop. tr_cancel_reason is what orders the reason.
static inline bool tr_cancel_has_fired(const tr_cancel_t *cancel) {
  return atomic_load_explicit(&cancel->reason, memory_order_relaxed) != TR_OK;
}

// A copy of the reason, or OK.
tr_status_t tr_cancel_reason(const tr_cancel_t *cancel);

// False, and `hook` is never called, if the token has already fired. Once `hook` starts, the token is done with
// `watch`.
bool tr_cancel_watch(tr_cancel_t *cancel, tr_watch_t *watch, void (*hook)(tr_watch_t *watch));

// Returns only when the hook is not running on another thread and never will. Hold no lock that the hook takes.
void tr_cancel_unwatch(tr_cancel_t *cancel, tr_watch_t *watch);

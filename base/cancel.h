// A cancellation token tells waiting code that its work is no longer wanted, and why. A zeroed token is ready for use.
// Thread-safe.
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "base/status.h"
#include "base/sync.h"

// One hook that is registered with a token. The caller of tr_cancel_watch owns it.
typedef struct tr_watch {
  tr_list_t link;
  void (*hook)(struct tr_watch *watch);
} tr_watch_t;

typedef struct {
  _Atomic(tr_status_t) reason;  // Written once, under `mutex`.
  tr_mutex_t mutex;             // Guards `watches`, `running` and `firing_thread`.
  tr_list_t watches;
  tr_watch_t *running;  // The watch whose hook is running, or NULL.
  pthread_t firing_thread;
  tr_condition_t hook_returned;
} tr_cancel_t;

void tr_cancel_deinit(tr_cancel_t *cancel);

// Cancels the token, and consumes `reason`. The first call runs every hook, on this thread and with no lock held, and
// returns true. Later calls return false. The caller must keep the token alive until this returns.
bool tr_cancel_fire(tr_cancel_t *cancel, tr_status_t reason);

// The load is relaxed, because the result is only a hint to stop. Call tr_cancel_reason to read the reason safely.
static inline bool tr_cancel_has_fired(const tr_cancel_t *cancel) {
  return atomic_load_explicit(&cancel->reason, memory_order_relaxed) != TR_OK;
}

// Returns a copy of the reason, or OK if the token has not fired.
tr_status_t tr_cancel_reason(const tr_cancel_t *cancel);

// Arranges for `hook` to be called when the token fires. If it has fired already, this returns false and `hook` is
// never called. Once `hook` starts, the token does not touch `watch` again, so the hook may free it.
bool tr_cancel_watch(tr_cancel_t *cancel, tr_watch_t *watch, void (*hook)(tr_watch_t *watch));

// Removes the watch. If its hook is running on another thread, this waits until the hook returns, so the caller must
// not hold a lock that the hook takes. Afterwards the hook will not be called.
void tr_cancel_unwatch(tr_cancel_t *cancel, tr_watch_t *watch);

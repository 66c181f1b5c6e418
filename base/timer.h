// Calls functions at given times. One thread makes all the calls, and sleeps between them. Thread-safe.
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef struct tr_timers tr_timers_t;

// One timer. The caller owns it, and zeroes it before its first use.
typedef struct tr_timer {
  // Must be brief, since it delays other timers. It may restart or free the timer.
  void (*fire)(struct tr_timer *timer);
  int64_t deadline;
  // `child`, `sibling` and `link` place the timer in an intrusive pairing heap, so that starting it cannot fail.
  struct tr_timer *child;
  struct tr_timer *sibling;
  struct tr_timer **link;  // The pointer that points to this timer. NULL unless the timer is pending.
} tr_timer_t;

tr_status_t tr_timers_create(tr_timers_t **out_timers);

// Waits for a `fire` function that is running. Timers that are still pending never fire.
void tr_timers_destroy(tr_timers_t *timers);

// Arranges for `fire` to be called at the monotonic time `deadline`. Does nothing and returns false if the timer is
// already pending.
bool tr_timer_start(tr_timers_t *timers, tr_timer_t *timer, int64_t deadline, void (*fire)(tr_timer_t *timer));

// Stops the timer, and returns whether it was pending. If its `fire` is running on another thread, this waits until
// that returns, so the caller must not hold a lock that `fire` takes.
bool tr_timer_stop(tr_timers_t *timers, tr_timer_t *timer);

// Makes the timer thread read the clock again, and waits until it has fired every timer that is due. Returns the
// deadline of the next timer, or TR_NEVER. Call it after moving a replaced clock (base/clock.h).
int64_t tr_timers_catch_up(tr_timers_t *timers);

// Calls functions at given times, on one thread that sleeps in between. Thread-safe.
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef struct tr_timers tr_timers_t;

// Owned by the caller. Start from a zeroed one.
typedef struct tr_timer {
  void (*fire)(struct tr_timer *timer);  // Must be brief. May restart or free the timer.
  int64_t deadline;
  struct tr_timer *child;  // These three make a pairing heap, so that starting a timer cannot fail.
  struct tr_timer *sibling;
  struct tr_timer **link;  // The pointer to this timer; NULL unless it is pending.
} tr_timer_t;

tr_status_t tr_timers_create(tr_timers_t **out_timers);

// Waits for a running `fire`, and drops the timers that are pending.
void tr_timers_destroy(tr_timers_t *timers);

// Does nothing and returns false if the timer is already pending.
bool tr_timer_start(tr_timers_t *timers, tr_timer_t *timer, int64_t deadline, void (*fire)(tr_timer_t *timer));

// Returns whether the timer was pending. Afterwards `fire` is not running on another thread, so hold no lock that
// it takes.
bool tr_timer_stop(tr_timers_t *timers, tr_timer_t *timer);

// Makes the timer thread read the clock again, and waits until it has fired every timer that is due. Returns the
// deadline of the next timer, or TR_NEVER. Call it after moving a replaced clock (base/clock.h).
int64_t tr_timers_catch_up(tr_timers_t *timers);

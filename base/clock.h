// Reads the clocks. Throughout Tryst, times and durations are nanoseconds in an int64_t.
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/macros.h"

#define TR_MICROSECOND INT64_C(1000)
#define TR_MILLISECOND INT64_C(1000000)
#define TR_SECOND INT64_C(1000000000)
#define TR_NEVER INT64_MAX

static inline int64_t tr_read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * TR_SECOND + now.tv_nsec;
}

// NULL unless a test has replaced the monotonic clock. Set it only while Tryst has no threads.
extern int64_t (*tr_clock_replacement)(void);

// The monotonic time, on which all deadlines and timers are based.
static inline int64_t tr_now(void) {
  return TR_UNLIKELY(tr_clock_replacement) ? tr_clock_replacement() : tr_read_clock(CLOCK_MONOTONIC);
}

static inline int64_t tr_wall_time(void) { return tr_read_clock(CLOCK_REALTIME); }

// Returns the monotonic time that is `count` times `unit` from now, or TR_NEVER if that would overflow.
static inline int64_t tr_deadline_after(int64_t count, int64_t unit) {
  int64_t deadline;
  if (__builtin_mul_overflow(count, unit, &deadline) || __builtin_add_overflow(deadline, tr_now(), &deadline)) {
    return TR_NEVER;
  }
  return deadline;
}

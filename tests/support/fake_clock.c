#include "tests/support/fake_clock.h"

#include <stdatomic.h>

static _Atomic int64_t now;

static int64_t read_fake_clock(void) { return now; }

void test_clock_install(void) {
  now = tr_read_clock(CLOCK_MONOTONIC) + TR_SECOND * 365 * 24 * 60 * 60;
  tr_clock_replacement = read_fake_clock;
}

void test_clock_remove(void) { tr_clock_replacement = NULL; }

void test_clock_advance(tr_timers_t *timers, int64_t duration) {
  int64_t end = now + duration;
  for (int64_t next; (next = tr_timers_catch_up(timers)) <= end;) now = next;
  now = end;
}

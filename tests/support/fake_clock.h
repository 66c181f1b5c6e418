// A clock that stands still until a test moves it, so that deadlines and timers fire exactly when the test says.
#pragma once

#include "base/clock.h"
#include "base/timer.h"

// Call these while Tryst has no threads. The fake time starts a year ahead of the real one, so that no wait for a
// deadline ends by itself.
void test_clock_install(void);
void test_clock_remove(void);

// Moves the clock forward, stopping at each timer on the way until it has fired.
void test_clock_advance(tr_timers_t *timers, int64_t duration);

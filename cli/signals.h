// Turns SIGINT, SIGTERM and SIGCHLD into events that the main thread waits for.
#pragma once

#include <stdint.h>

// Blocks the signals, so that they stay pending for tr_signals_wait. Call it on the main thread, before starting any
// other thread.
void tr_signals_hold(void);

// Waits for a signal and returns it, or returns 0 once `deadline` (monotonic, or TR_NEVER) has passed. Only the main
// thread may call this.
int tr_signals_wait(int64_t deadline);

// Sends a signal to the main thread.
void tr_signals_post(int signal_number);

// Ends the process with this status if it is still running after `nanos`.
void tr_signals_exit_after(int64_t nanos, int exit_status);

// Ends the process as the signal would have, so that a shell sees why.
_Noreturn void tr_signals_die_of(int signal_number);

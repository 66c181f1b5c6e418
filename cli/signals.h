// Makes SIGINT, SIGTERM and SIGCHLD events that the main thread waits for.
#pragma once

#include <stdint.h>

// Call on the main thread, before starting any other.
void tr_signals_hold(void);

// Only for the main thread. Returns the signal, or 0 once `deadline` (monotonic, or TR_NEVER) has passed.
int tr_signals_wait(int64_t deadline);

// Sends a signal to the main thread.
void tr_signals_post(int signal_number);

// Ends the process with this status if it is still there after so long.
void tr_signals_exit_after(int64_t nanos, int exit_status);

// Ends the process as the signal would have, so that a shell sees why.
_Noreturn void tr_signals_die_of(int signal_number);

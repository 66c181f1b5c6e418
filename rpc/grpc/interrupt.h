// Lets a program end the blocking calls of one of its threads, as on Ctrl-C. A wait wakes at tr_interrupt_check_time
// and asks tr_is_interrupted, with no lock held. All of this concerns only the calling thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// `should_stop` may be NULL, and then nothing interrupts the thread.
void tr_interrupt_set_check(bool (*should_stop)(void *context), void *context);

// Returns a monotonic time, or TR_NEVER if the thread has no check.
int64_t tr_interrupt_check_time(void);

// Asks the program if the time for that has come.
bool tr_is_interrupted(void);

#define TR_INTERRUPTED_MESSAGE "the call was interrupted"

// The threads that all parts of a server share for work that is not computation. Thread-safe.
#pragma once

#include "base/streams.h"
#include "base/timer.h"

typedef struct {
  tr_timers_t *timers;
  tr_streams_t *blocking_streams;  // For work that waits on files, or that takes long and is no part of a step.
} tr_env_t;

// Starts the threads. Call tr_env_deinit whatever the result.
tr_status_t tr_env_init(tr_env_t *env);

// Finishes the work that was submitted to the blocking streams, drops the pending timers, and ends the threads.
void tr_env_deinit(tr_env_t *env);

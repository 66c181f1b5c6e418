// Mutexes and condition variables. A zeroed one is ready for use and needs no clean-up.
#pragma once

#include <pthread.h>

#include "base/clock.h"

typedef pthread_mutex_t tr_mutex_t;
typedef pthread_cond_t tr_condition_t;

static inline void tr_lock(tr_mutex_t *mutex) { pthread_mutex_lock(mutex); }
static inline void tr_unlock(tr_mutex_t *mutex) { pthread_mutex_unlock(mutex); }

static inline void tr_wait(tr_condition_t *condition, tr_mutex_t *mutex) { pthread_cond_wait(condition, mutex); }
static inline void tr_signal(tr_condition_t *condition) { pthread_cond_signal(condition); }
static inline void tr_broadcast(tr_condition_t *condition) { pthread_cond_broadcast(condition); }

// Waits as tr_wait does, but no longer than until `deadline`, which is a time on the monotonic clock.
static inline void tr_wait_until(tr_condition_t *condition, tr_mutex_t *mutex, int64_t deadline) {
  struct timespec until = {deadline / TR_SECOND, deadline % TR_SECOND};
  pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
}

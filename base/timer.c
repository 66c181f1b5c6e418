#include "base/timer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/sync.h"

struct tr_timers {
  pthread_t thread;
  tr_mutex_t mutex;  // Guards every field except `thread`.
  tr_condition_t changed;
  tr_condition_t fired;
  tr_timer_t *earliest;
  tr_timer_t *running;
  // When the thread will wake. Stopping a timer does not change it, so the usual start and stop of a timer need not
  // wake the thread.
  int64_t wake_time;
  bool is_stopping;
};

static void attach(tr_timer_t **link, tr_timer_t *timer) {
  *link = timer;
  if (timer) timer->link = link;
}

// Joins two heaps whose roots have no siblings.
static tr_timer_t *meld(tr_timer_t *a, tr_timer_t *b) {
  if (!a || !b) return a ? a : b;
  tr_timer_t *parent = a->deadline <= b->deadline ? a : b;
  tr_timer_t *child = parent == a ? b : a;
  attach(&child->sibling, parent->child);
  attach(&parent->child, child);
  return parent;
}

static tr_timer_t *pop_sibling(tr_timer_t **list) {
  tr_timer_t *first = *list;
  if (first) {
    *list = first->sibling;
    first->sibling = NULL;
  }
  return first;
}

static tr_timer_t *meld_siblings(tr_timer_t *list) {
  tr_timer_t *pairs = NULL;
  while (list) {
    tr_timer_t *first = pop_sibling(&list);
    tr_timer_t *pair = meld(first, pop_sibling(&list));
    pair->sibling = pairs;
    pairs = pair;
  }
  tr_timer_t *heap = NULL;
  while (pairs) heap = meld(heap, pop_sibling(&pairs));
  return heap;
}

static void remove_locked(tr_timers_t *timers, tr_timer_t *timer) {
  attach(timer->link, timer->sibling);
  attach(&timers->earliest, meld(timers->earliest, meld_siblings(timer->child)));
  timer->child = timer->sibling = NULL;
  timer->link = NULL;
}

static void sleep_locked(tr_timers_t *timers) {
  timers->wake_time = timers->earliest ? timers->earliest->deadline : TR_NEVER;
  tr_wait_until(&timers->changed, &timers->mutex, timers->wake_time);
}

static void *serve(void *context) {
  tr_timers_t *timers = context;
  pthread_setname_np(pthread_self(), "tryst-timers");
  tr_lock(&timers->mutex);
  while (!timers->is_stopping) {
    tr_timer_t *timer = timers->earliest;
    if (!timer || timer->deadline > tr_now()) {
      sleep_locked(timers);
      continue;
    }
    remove_locked(timers, timer);
    timers->running = timer;
    void (*fire)(tr_timer_t *) = timer->fire;
    tr_unlock(&timers->mutex);
    fire(timer);
    tr_lock(&timers->mutex);
    timers->running = NULL;
    tr_broadcast(&timers->fired);
  }
  tr_unlock(&timers->mutex);
  return NULL;
}

tr_status_t tr_timers_create(tr_timers_t **out_timers) {
  *out_timers = NULL;
  tr_timers_t *timers = TR_NEW(tr_timers_t);
  if (!timers) return tr_out_of_memory();
  int error = pthread_create(&timers->thread, NULL, serve, timers);
  if (error) {
    tr_free(timers);
    return tr_system_error(error, "starting the timer thread");
  }
  *out_timers = timers;
  return TR_OK;
}

void tr_timers_destroy(tr_timers_t *timers) {
  if (!timers) return;
  tr_lock(&timers->mutex);
  timers->is_stopping = true;
  tr_signal(&timers->changed);
  tr_unlock(&timers->mutex);
  pthread_join(timers->thread, NULL);
  tr_free(timers);
}

bool tr_timer_start(tr_timers_t *timers, tr_timer_t *timer, int64_t deadline, void (*fire)(tr_timer_t *timer)) {
  tr_lock(&timers->mutex);
  bool is_idle = !timer->link;
  if (is_idle) {
    *timer = (tr_timer_t){.fire = fire, .deadline = deadline};
    attach(&timers->earliest, meld(timers->earliest, timer));
    if (deadline < timers->wake_time) tr_signal(&timers->changed);
  }
  tr_unlock(&timers->mutex);
  return is_idle;
}

bool tr_timer_stop(tr_timers_t *timers, tr_timer_t *timer) {
  tr_lock(&timers->mutex);
  while (timers->running == timer && !pthread_equal(timers->thread, pthread_self())) {
    tr_wait(&timers->fired, &timers->mutex);
  }
  bool was_pending = timer->link != NULL;
  if (was_pending) remove_locked(timers, timer);
  tr_unlock(&timers->mutex);
  return was_pending;
}

int64_t tr_timers_catch_up(tr_timers_t *timers) {
  tr_lock(&timers->mutex);
  tr_signal(&timers->changed);
  while (timers->running || (timers->earliest && timers->earliest->deadline <= tr_now())) {
    // The wait is bounded, because a due timer that another thread stops wakes nobody.
    tr_wait_until(&timers->fired, &timers->mutex, tr_read_clock(CLOCK_MONOTONIC) + TR_MILLISECOND);
  }
  int64_t next = timers->earliest ? timers->earliest->deadline : TR_NEVER;
  tr_unlock(&timers->mutex);
  return next;
}

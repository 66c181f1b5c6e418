// Units of work, and a way to defer them until the current thread has finished what it is doing.
//
// Deferring work saves handing it over to another thread, keeps callbacks from nesting, and lets many small writes
// leave as one. Each stream's thread and each network thread has its own queue of deferred work.
#pragma once

#include <stddef.h>

// A unit of work. Whoever submits it owns it. It is in at most one queue at a time. `run` may free or resubmit it.
typedef struct tr_work {
  void (*run)(struct tr_work *work);
  void (*hand_over)(struct tr_work *work);  // Needed only for tr_defer. Gives the work to another thread.
  struct tr_work *next;
} tr_work_t;

// A first-in, first-out queue. A zeroed queue is empty. Not thread-safe.
typedef struct {
  tr_work_t *first;
  tr_work_t *last;
} tr_work_queue_t;

static inline void tr_work_push(tr_work_queue_t *queue, tr_work_t *work) {
  work->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = work;
  queue->last = work;
}

static inline tr_work_t *tr_work_pop(tr_work_queue_t *queue) {
  tr_work_t *work = queue->first;
  if (work) queue->first = work->next;
  return work;
}

typedef enum {
  TR_THREAD_OTHER,    // The thread does not run deferred work.
  TR_THREAD_NETWORK,  // The thread also serves connections, so it may do only cheap work, and not for long.
  TR_THREAD_COMPUTE,  // The thread may compute for as long as it needs.
} tr_thread_kind_t;

// Declares what the calling thread is for. Unless the kind is TR_THREAD_OTHER, work can then be deferred on this
// thread, and the thread must call tr_run_deferred after each thing that it does.
void tr_thread_set_kind(tr_thread_kind_t kind);
tr_thread_kind_t tr_thread_kind(void);

// Arranges for `work` to run soon on this thread. Calls its `hand_over` instead if this thread does not run deferred
// work, or if the thread calls tr_hand_over_deferred first.
void tr_defer(tr_work_t *work);

// Arranges for `work`, which must be brief, to run on this thread after all other deferred work. If this thread does
// not run deferred work, it runs at once.
void tr_defer_flush(tr_work_t *work);

// Runs this thread's deferred work and flushes until none are left.
void tr_run_deferred(void);

// Hands this thread's deferred work to other threads, and runs its flushes. Call this before staying busy for long.
void tr_hand_over_deferred(void);

// Units of work, and a way to put them off until the current thread has finished what it is doing.
//
// Putting work off saves a hand-over to another thread, keeps callbacks from nesting, and lets many small writes
// leave as one. The threads that serve streams and the network each keep an agenda for it.
#pragma once

#include <stddef.h>

// Owned by whoever submits it, and in at most one queue at a time. `run` may free or resubmit it.
typedef struct tr_work {
  void (*run)(struct tr_work *work);
  void (*hand_over)(struct tr_work *work);  // Only for tr_defer: gives the work to another thread.
  struct tr_work *next;
} tr_work_t;

// First in, first out. Start from a zeroed one.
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
  TR_THREAD_OTHER,
  TR_THREAD_NETWORK,  // The thread has other duties, so it must do only cheap work, and not for long.
  TR_THREAD_COMPUTE,  // The thread is there to compute.
} tr_thread_kind_t;

// Gives the calling thread an agenda. It must then call tr_run_deferred after each thing that it does.
void tr_thread_set_kind(tr_thread_kind_t kind);
tr_thread_kind_t tr_thread_kind(void);

// Runs `work` on this thread soon, or hands it over if the thread has no agenda or turns out to be busy.
void tr_defer(tr_work_t *work);

// Runs the brief `work` on this thread once the other work is done; at once if the thread has no agenda.
void tr_defer_flush(tr_work_t *work);

void tr_run_deferred(void);

// Call before staying busy for long: hands the work over and runs the flushes.
void tr_hand_over_deferred(void);

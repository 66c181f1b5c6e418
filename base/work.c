#include "base/work.h"

static _Thread_local struct {
  tr_thread_kind_t kind;
  tr_work_queue_t work;
  tr_work_queue_t flushes;
} deferred;

void tr_thread_set_kind(tr_thread_kind_t kind) { deferred.kind = kind; }

tr_thread_kind_t tr_thread_kind(void) { return deferred.kind; }

void tr_defer(tr_work_t *work) {
  if (deferred.kind == TR_THREAD_OTHER) {
    work->hand_over(work);
  } else {
    tr_work_push(&deferred.work, work);
  }
}

void tr_defer_flush(tr_work_t *work) {
  if (deferred.kind == TR_THREAD_OTHER) {
    work->run(work);
  } else {
    tr_work_push(&deferred.flushes, work);
  }
}

void tr_run_deferred(void) {
  for (tr_work_t *work; (work = tr_work_pop(&deferred.work)) || (work = tr_work_pop(&deferred.flushes));)
    work->run(work);
}

void tr_hand_over_deferred(void) {
  while (deferred.work.first || deferred.flushes.first) {
    for (tr_work_t *work; (work = tr_work_pop(&deferred.work));) work->hand_over(work);
    for (tr_work_t *work; (work = tr_work_pop(&deferred.flushes));) work->run(work);
  }
}

#include "base/work.h"

static _Thread_local struct {
  tr_agenda_kind_t kind;
  tr_work_queue_t work;
  tr_work_queue_t flushes;
} agenda;

void tr_agenda_open(tr_agenda_kind_t kind) { agenda.kind = kind; }

tr_agenda_kind_t tr_agenda_kind(void) { return agenda.kind; }

void tr_agenda_add(tr_work_t *work) {
  if (agenda.kind == TR_AGENDA_NONE) {
    work->hand_over(work);
  } else {
    tr_work_push(&agenda.work, work);
  }
}

void tr_agenda_add_flush(tr_work_t *work) {
  if (agenda.kind == TR_AGENDA_NONE) {
    work->run(work);
  } else {
    tr_work_push(&agenda.flushes, work);
  }
}

void tr_agenda_run(void) {
  for (tr_work_t *work; (work = tr_work_pop(&agenda.work)) || (work = tr_work_pop(&agenda.flushes));) work->run(work);
}

void tr_agenda_clear(void) {
  while (agenda.work.first || agenda.flushes.first) {
    for (tr_work_t *work; (work = tr_work_pop(&agenda.work));) work->hand_over(work);
    for (tr_work_t *work; (work = tr_work_pop(&agenda.flushes));) work->run(work);
  }
}

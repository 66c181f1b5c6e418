#include "master/expiry.h"

#include "base/clock.h"
#include "master/inquiry.h"
#include "master/session.h"

enum { SWEEPS_PER_TIMEOUT = 4, CLAIM_DELAY_MILLISECONDS = 500 };

// Idleness is counted in sweeps, so that using a session takes no look at the clock.
static void sweep(tr_timer_t *timer) {
  tr_master_t *master = TR_CONTAINER_OF(timer, tr_master_t, sweep_timer);
  TR_AUTO_BUF expired = {0};
  tr_lock(&master->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&master->sessions, entry));) {
    tr_session_t *session = TR_CONTAINER_OF(entry, tr_session_t, entry);
    session->idle_sweeps = session->turn_count ? 0 : session->idle_sweeps + 1;
    tr_object_t **place =
        session->idle_sweeps > SWEEPS_PER_TIMEOUT ? (tr_object_t **)tr_buf_extend(&expired, sizeof(void *)) : NULL;
    if (place) *place = tr_retain(&session->object);
  }
  tr_unlock(&master->mutex);
  for (size_t i = 0; i < expired.size / sizeof(void *); i++) {
    TR_AUTO_SESSION *session = (tr_session_t *)((tr_object_t **)expired.data)[i];
    tr_session_close(session, tr_error(TR_ABORTED, "the session has expired"));
  }
  tr_master_sweep_later(master);
}

void tr_master_sweep_later(tr_master_t *master) {
  tr_timer_start(master->options.device->timers, &master->sweep_timer,
                 tr_deadline_after(master->options.limits.session_timeout / SWEEPS_PER_TIMEOUT, 1), sweep);
}

static void claim_if_lost(tr_master_t *master, int32_t task) {
  TR_AUTO_BUF ids = {0};
  tr_lock(&master->mutex);
  for (tr_entry_t *entry = NULL; master->is_task_lost[task] && (entry = tr_table_next(&master->sessions, entry));) {
    if (TR_CONTAINER_OF(entry, tr_session_t, entry)->task_states[task] == TR_TASK_JOINED)
      tr_buf_append(&ids, &entry->hash, sizeof entry->hash);
  }
  master->is_task_lost[task] = false;
  tr_unlock(&master->mutex);
  Tryst__V1__ClaimSessions claim = TRYST__V1__CLAIM_SESSIONS__INIT;
  claim.session = (uint64_t *)ids.data;
  claim.n_session = ids.size / sizeof(uint64_t);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLAIM_SESSIONS;
  request.claim_sessions = &claim;
  if (claim.n_session) tr_master_tell(master, task, &request);
}

static void claim_from_lost_tasks(tr_timer_t *timer) {
  tr_master_t *master = TR_CONTAINER_OF(timer, tr_master_t, claim_timer);
  for (int32_t task = 0; task < tr_master_task_count(master); task++) claim_if_lost(master, task);
}

void tr_master_claim_later(tr_master_t *master, const char *address) {
  tr_lock(&master->mutex);
  for (int32_t task = 0; !master->is_stopping && task < tr_master_task_count(master); task++) {
    if (strcmp(tr_master_task(master, task)->address, address) != 0) continue;
    master->is_task_lost[task] = true;
    tr_timer_start(master->options.device->timers, &master->claim_timer,
                   tr_deadline_after(CLAIM_DELAY_MILLISECONDS, TR_MILLISECOND), claim_from_lost_tasks);
  }
  tr_unlock(&master->mutex);
}

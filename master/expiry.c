#include "master/expiry.h"

#include "base/clock.h"
#include "master/fan_out.h"
#include "master/session.h"

enum { SWEEPS_PER_TIMEOUT = 4, CLAIM_DELAY_MILLISECONDS = 500 };

// Idleness is counted in sweeps, so that using a session takes no look at the clock.
static void sweep(tr_timer_t *timer) {
  tr_master_t *master = TR_CONTAINER_OF(timer, tr_master_t, sweep_timer);
  TR_AUTO_BUF expired = {0};
  tr_lock(&master->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&master->sessions, entry));) {
    tr_session_t *session = TR_CONTAINER_OF(entry, tr_session_t, entry);
    session->idle_sweeps = session->turn_count || session->is_held ? 0 : session->idle_sweeps + 1;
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
  tr_timer_start(master->options.device->env->timers, &master->sweep_timer,
                 tr_deadline_after(master->options.limits.session_timeout / SWEEPS_PER_TIMEOUT, 1), sweep);
}

typedef struct {
  tr_buf_t address;
  tr_buf_t ids;
} claim_t;

// Sessions may know the task at one address by different names. NULL if there is no memory.
static claim_t *claim_for(tr_buf_t *claims, const char *address) {
  for (size_t i = 0; i < claims->size / sizeof(claim_t); i++) {
    claim_t *claim = (claim_t *)claims->data + i;
    if (tr_str_is(tr_buf_str(&claim->address), address)) return claim;
  }
  claim_t *claim = tr_buf_extend(claims, sizeof *claim);
  if (!claim) return NULL;
  *claim = (claim_t){0};
  tr_buf_printf(&claim->address, "%s", address);
  return claim;
}

static void send_claim(tr_master_t *master, claim_t *claim) {
  Tryst__V1__ClaimSessions message = TRYST__V1__CLAIM_SESSIONS__INIT;
  message.session = (uint64_t *)claim->ids.data;
  message.n_session = claim->ids.size / sizeof(uint64_t);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLAIM_SESSIONS;
  request.claim_sessions = &message;
  if (!claim->address.failed) tr_master_tell(master, claim->address.data, &request);
  tr_buf_deinit(&claim->address);
  tr_buf_deinit(&claim->ids);
}

static void claim_from_lost_tasks(tr_timer_t *timer) {
  tr_master_t *master = TR_CONTAINER_OF(timer, tr_master_t, claim_timer);
  TR_AUTO_BUF claims = {0};
  tr_lock(&master->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&master->sessions, entry));) {
    tr_session_t *session = TR_CONTAINER_OF(entry, tr_session_t, entry);
    for (int32_t task = 0; task < tr_cluster_view_count(&session->roster); task++) {
      claim_t *claim = session->attendance[task].is_lost
                           ? claim_for(&claims, tr_cluster_view_task(&session->roster, task)->address)
                           : NULL;
      if (claim) tr_buf_append(&claim->ids, &entry->hash, sizeof entry->hash);
      session->attendance[task].is_lost = false;
    }
  }
  tr_unlock(&master->mutex);
  for (size_t i = 0; i < claims.size / sizeof(claim_t); i++) send_claim(master, (claim_t *)claims.data + i);
}

void tr_master_claim_later(tr_master_t *master, const char *address) {
  bool is_needed = false;
  tr_lock(&master->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&master->sessions, entry));) {
    tr_session_t *session = TR_CONTAINER_OF(entry, tr_session_t, entry);
    for (int32_t task = 0; task < tr_cluster_view_count(&session->roster); task++) {
      tr_attendance_t *attendance = &session->attendance[task];
      if (attendance->state != TR_TASK_JOINED || attendance->is_stock) continue;
      attendance->is_lost |= strcmp(tr_cluster_view_task(&session->roster, task)->address, address) == 0;
      is_needed |= attendance->is_lost;
    }
  }
  if (is_needed && !master->is_stopping) {
    tr_timer_start(master->options.device->env->timers, &master->claim_timer,
                   tr_deadline_after(CLAIM_DELAY_MILLISECONDS, TR_MILLISECOND), claim_from_lost_tasks);
  }
  tr_unlock(&master->mutex);
}

// Notices that a session's master has gone or that a step does not come, and tells masters of links that have broken.
#include "base/clock.h"
#include "rendezvous/pull_table.h"
#include "worker/state.h"
#include "worker/tf_compat/service.h"

enum { SWEEPS_PER_TIMEOUT = 4 };

tr_peer_t *tr_worker_session_touch_locked(tr_worker_session_t *session, tr_peer_t *master) {
  tr_peer_t *former = session->master;
  if (former == master) return NULL;
  session->master = tr_peer_retain(master);
  session->orphan_sweeps = 0;
  return former;
}

void tr_worker_claim_sessions(tr_worker_t *worker, tr_peer_t *master, const Tryst__V1__ClaimSessions *request) {
  for (size_t i = 0; i < request->n_session; i++) {
    tr_lock(&worker->mutex);
    tr_worker_session_t *session = master->is_lost ? NULL : tr_worker_find_session_locked(worker, request->session[i]);
    tr_peer_t *former = session ? tr_worker_session_touch_locked(session, master) : NULL;
    tr_unlock(&worker->mutex);
    tr_peer_release(former);
  }
}

typedef struct {
  tr_worker_session_t *session;
  bool has_expired;
} suspect_t;

static void sweep(tr_work_t *work) {
  tr_worker_t *worker = TR_CONTAINER_OF(work, tr_worker_t, sweep);
  TR_AUTO_BUF suspects = {0};
  bool has_eager_context = false;
  tr_lock(&worker->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&worker->sessions, entry));) {
    tr_worker_session_t *session = TR_CONTAINER_OF(entry, tr_worker_session_t, entry);
    has_eager_context |= !session->master && !session->stock_master;
    bool is_in_doubt =
        session->master ? session->master->is_lost : session->stock_master && session->stock_master->position >= 0;
    suspect_t *suspect = is_in_doubt ? tr_buf_extend(&suspects, sizeof *suspect) : NULL;
    if (suspect)
      *suspect = (suspect_t){(tr_worker_session_t *)tr_retain(&session->object),
                             ++session->orphan_sweeps > SWEEPS_PER_TIMEOUT};
  }
  tr_unlock(&worker->mutex);
  for (size_t i = 0; i < suspects.size / sizeof(suspect_t); i++) {
    suspect_t *suspect = (suspect_t *)suspects.data + i;
    if (suspect->has_expired) {
      tr_worker_session_close(suspect->session);
      continue;
    }
    if (suspect->session->stock_master) tr_stock_session_check_master(suspect->session);
    tr_worker_session_release(&suspect->session);
  }
  // A master starts a step on all its tasks at once. An eager client starts each task's part when that part's inputs
  // are ready and its turn has come, which may take any time. Contexts have an expiry of their own.
  if (!has_eager_context) tr_pull_tables_expire(worker, SWEEPS_PER_TIMEOUT);
  tr_worker_sweep_later(worker);
  tr_worker_end_work(worker);
}

// Closing a session may take long, which a timer must not.
static void on_sweep_timer(tr_timer_t *timer) {
  tr_worker_t *worker = TR_CONTAINER_OF(timer, tr_worker_t, sweep_timer);
  tr_status_t status = tr_worker_begin_work(worker);
  if (!status) tr_streams_submit(worker->options.device->env->blocking_streams, &worker->sweep);
  tr_status_free(status);
}

void tr_worker_sweep_later(tr_worker_t *worker) {
  worker->sweep.run = sweep;
  tr_timer_start(worker->options.device->env->timers, &worker->sweep_timer,
                 tr_deadline_after(worker->options.orphan_timeout / SWEEPS_PER_TIMEOUT, 1), on_sweep_timer);
}

typedef struct {
  tr_peer_t *master;
  tr_packet_t packet;
} report_t;

// Tensors may have been lost on the link after their sender's part of a step had ended, or before their receiver's
// had begun. So only the master can tell which steps must fail.
void tr_worker_report_lost_link(tr_worker_t *worker, const char *address, tr_status_t reason) {
  TR_AUTO_BUF reports = {0};
  tr_lock(&worker->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&worker->sessions, entry));) {
    const tr_worker_session_t *session = TR_CONTAINER_OF(entry, tr_worker_session_t, entry);
    for (int32_t task = 0; session->master && task < session->cluster.tasks.count; task++) {
      report_t *report = strcmp(session->cluster.tasks.items[task].address, address) == 0
                             ? tr_buf_extend(&reports, sizeof *report)
                             : NULL;
      if (!report) continue;
      *report =
          (report_t){tr_peer_retain(session->master),
                     {.kind = TR_PACKET_LOST,
                      .id = entry->hash,
                      .fields = TR_MAKE_FIELDS(lost, .reporter = (uint64_t)session->task, .task = (uint64_t)task)}};
    }
  }
  tr_unlock(&worker->mutex);
  for (size_t i = 0; i < reports.size / sizeof(report_t); i++) {
    report_t *report = (report_t *)reports.data + i;
    tr_packet_set_status(&report->packet, reason);
    tr_peer_notify(report->master, &report->packet);
    tr_peer_release(report->master);
  }
}

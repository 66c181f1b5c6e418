#include "worker/expiry.h"

#include "base/alloc.h"
#include "base/clock.h"

enum { SWEEPS_PER_TIMEOUT = 4 };

struct tr_expiry {
  const tr_worker_env_t *env;
  tr_session_table_t *sessions;
  tr_timer_t timer;
  tr_work_t work;
};

// Closing a session may take long, which a timer must not. So the sweep runs on a blocking stream.
static void on_timer(tr_timer_t *timer) {
  tr_expiry_t *expiry = TR_CONTAINER_OF(timer, tr_expiry_t, timer);
  tr_status_t status = tr_activity_begin(expiry->env->activity);
  if (!status) tr_streams_submit(expiry->env->options.device->env->blocking_streams, &expiry->work);
  tr_status_free(status);
}

static void sweep_later(tr_expiry_t *expiry) {
  tr_timer_start(tr_worker_env_timers(expiry->env), &expiry->timer,
                 tr_deadline_after(expiry->env->options.orphan_timeout / SWEEPS_PER_TIMEOUT, 1), on_timer);
}

static void sweep(tr_work_t *work) {
  tr_expiry_t *expiry = TR_CONTAINER_OF(work, tr_expiry_t, work);
  const tr_worker_env_t *env = expiry->env;
  tr_session_table_expire(expiry->sessions, SWEEPS_PER_TIMEOUT);
  // A master starts a step on all its tasks at once. An eager client starts each task's part when that part's inputs
  // are ready and the ops before it have run, which may take any time. Eager contexts have an expiry of their own.
  if (!tr_session_table_has_eager_session(expiry->sessions))
    tr_pull_tables_expire(env->pull_tables, SWEEPS_PER_TIMEOUT);
  sweep_later(expiry);
  tr_activity_end(env->activity);
}

tr_status_t tr_expiry_create(const tr_worker_env_t *env, tr_session_table_t *sessions, tr_expiry_t **out_expiry) {
  tr_expiry_t *expiry = *out_expiry = tr_alloc(sizeof *expiry);
  if (!expiry) return tr_out_of_memory();
  *expiry = (tr_expiry_t){.env = env, .sessions = sessions, .work.run = sweep};
  sweep_later(expiry);
  return TR_OK;
}

void tr_expiry_destroy(tr_expiry_t *expiry) { tr_free(expiry); }

#include "master/pending_reply.h"

#include "base/clock.h"
#include "master/fan_out.h"

static tr_request_t *take(tr_pending_t *pending) {
  tr_request_t *request = pending->request;
  if (atomic_exchange(&pending->is_taken, true)) return NULL;
  tr_cancel_unwatch(&request->cancel, &pending->watch);
  return request;
}

// Once it has taken the request nobody waits for this hook, so it must not touch `pending` again.
static void on_cancel(tr_watch_t *watch) {
  tr_pending_t *pending = TR_CONTAINER_OF(watch, tr_pending_t, watch);
  tr_request_t *request = pending->request;
  if (!atomic_exchange(&pending->is_taken, true)) tr_request_reply(request, tr_cancel_reason(&request->cancel), NULL);
}

static void on_deadline(tr_timer_t *timer) {
  tr_pending_t *pending = TR_CONTAINER_OF(timer, tr_pending_t, timer);
  tr_request_t *request = take(pending);
  if (!request) return;
  TR_AUTO_BUF awaited = {0};
  tr_lock(&pending->master->mutex);
  tr_fan_outs_describe_locked(pending->master, pending->subject, &awaited);
  tr_unlock(&pending->master->mutex);
  tr_request_reply(request, tr_deadline_error(tr_buf_str(&awaited)), NULL);
}

void tr_pending_begin(tr_pending_t *pending, tr_master_t *master, tr_request_t *request, const void *subject) {
  *pending = (tr_pending_t){.master = master, .subject = subject, .request = request};
  int64_t deadline = request->deadline;
  if (!tr_cancel_watch(&request->cancel, &pending->watch, on_cancel)) {
    on_cancel(&pending->watch);
  } else if (deadline != TR_NEVER) {
    tr_timer_start(master->options.device->env->timers, &pending->timer, tr_answer_time(deadline), on_deadline);
  }
}

tr_request_t *tr_pending_end(tr_pending_t *pending) {
  tr_timer_stop(pending->master->options.device->env->timers, &pending->timer);
  return take(pending);
}

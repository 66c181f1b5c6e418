#include "master/early_reply.h"

#include "base/clock.h"

static tr_request_t *take(tr_early_reply_t *reply) {
  tr_request_t *request = reply->request;
  if (atomic_exchange(&reply->is_taken, true)) return NULL;
  tr_cancel_unwatch(&request->cancel, &reply->watch);
  return request;
}

// Once this hook has taken the request nobody waits for it to return, so it must not touch `reply` again.
static void on_cancel(tr_watch_t *watch) {
  tr_early_reply_t *reply = TR_CONTAINER_OF(watch, tr_early_reply_t, watch);
  tr_request_t *request = reply->request;
  if (!atomic_exchange(&reply->is_taken, true)) tr_request_reply(request, tr_cancel_reason(&request->cancel), NULL);
}

static void on_deadline(tr_timer_t *timer) {
  tr_early_reply_t *reply = TR_CONTAINER_OF(timer, tr_early_reply_t, timer);
  tr_request_t *request = take(reply);
  if (!request) return;
  TR_AUTO_BUF awaited = {0};
  reply->describe_wait(reply, &awaited);
  tr_request_reply(request, tr_deadline_error(tr_buf_str(&awaited)), NULL);
}

void tr_early_reply_arm(tr_early_reply_t *reply, tr_timers_t *timers, tr_request_t *request,
                        tr_describe_wait_fn *describe_wait) {
  *reply = (tr_early_reply_t){.timers = timers, .request = request, .describe_wait = describe_wait};
  int64_t deadline = request->deadline;
  if (!tr_cancel_watch(&request->cancel, &reply->watch, on_cancel)) {
    on_cancel(&reply->watch);
  } else if (deadline != TR_NEVER) {
    tr_timer_start(timers, &reply->timer, tr_answer_time(deadline), on_deadline);
  }
}

tr_request_t *tr_early_reply_disarm(tr_early_reply_t *reply) {
  tr_timer_stop(reply->timers, &reply->timer);
  return take(reply);
}

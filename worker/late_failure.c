#include "worker/late_failure.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "proto/worker.pb-c.h"
#include "worker/state.h"

typedef struct {
  tr_timer_t timer;
  tr_request_t *request;
  tr_status_t failure;
  tr_failure_form_t form;
} answer_t;

static void send_answer(const answer_t *answer) {
  if (answer->form == TR_FAILURE_AS_STATUS) {
    tr_request_reply(answer->request, answer->failure, NULL);
    return;
  }
  Tensorflow__RunGraphResponse message = TENSORFLOW__RUN_GRAPH_RESPONSE__INIT;
  message.status_code = (int32_t)tr_status_code(answer->failure);
  message.status_error_message = (char *)tr_status_message(answer->failure);
  tr_request_reply(answer->request, TR_OK, &message);
  tr_status_free(answer->failure);
}

static void on_due(tr_timer_t *timer) {
  TR_AUTO_FREE answer_t *answer = TR_CONTAINER_OF(timer, answer_t, timer);
  send_answer(answer);
}

void tr_fail_late(tr_worker_t *worker, tr_request_t *request, tr_status_t failure, tr_failure_form_t form) {
  answer_t answer = {.request = request, .failure = tr_status_make_printable(failure), .form = form};
  answer_t *held = TR_NEW(answer_t);
  if (held) {
    *held = answer;
    tr_timer_start(worker->options.device->timers, &held->timer, tr_now() + TR_FAILURE_DELAY, on_due);
  } else {
    send_answer(&answer);
  }
}

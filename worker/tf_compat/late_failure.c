#include "worker/tf_compat/late_failure.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "proto/worker.pb-c.h"

#define PULL_DELAY (20 * TR_MILLISECOND)
#define RUN_DELAY (70 * TR_MILLISECOND)

typedef struct {
  tr_timer_t timer;
  tr_request_t *request;
  tr_status_t failure;
  bool is_in_run_graph_response;
} answer_t;

static void send_answer(const answer_t *answer) {
  if (!answer->is_in_run_graph_response) {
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

static void hold(tr_timers_t *timers, answer_t answer, int64_t delay) {
  answer.failure = tr_status_make_printable(answer.failure);
  answer_t *held = TR_NEW(answer_t);
  if (held) {
    *held = answer;
    tr_timer_start(timers, &held->timer, tr_now() + delay, on_due);
  } else {
    send_answer(&answer);
  }
}

void tr_fail_pull_late(tr_timers_t *timers, tr_request_t *request, tr_status_t failure) {
  hold(timers, (answer_t){.request = request, .failure = failure}, PULL_DELAY);
}

void tr_fail_run_late(tr_timers_t *timers, tr_request_t *request, tr_status_t failure, bool is_in_response_body) {
  hold(timers, (answer_t){.request = request, .failure = failure, .is_in_run_graph_response = is_in_response_body},
       RUN_DELAY);
}

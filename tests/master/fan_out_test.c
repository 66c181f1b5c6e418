#include "master/fan_out.h"

#include "tests/master/rig.h"
#include "tests/support/orders.h"

typedef struct {
  int done_count;
  tr_status_t status;
  tr_task_reply_t replies[TASK_COUNT];
} result_t;

static tr_fan_outs_t *fan_outs;

static int set_up(void **state) {
  rig_set_up_without_master(state);
  assert_ok(tr_fan_outs_create(&rig.options, &fan_outs));
  return 0;
}

static int tear_down(void **state) {
  tr_fan_outs_destroy(fan_outs);
  return rig_tear_down(state);
}

static void record_result(void *context, tr_status_t status, const tr_task_reply_t *replies, int32_t count) {
  result_t *result = context;
  result->done_count++;
  tr_status_keep_first(&result->status, status);
  memcpy(result->replies, replies, (size_t)count * sizeof *replies);
}

static tr_fan_out_t *ask_both_tasks(result_t *result) {
  tr_cluster_view_t view = tr_cluster_view_of_master(&rig.options);
  tr_fan_out_t *fan_out = tr_fan_out_create(fan_outs, &view, record_result, result);
  for (int task = 0; task < TASK_COUNT; task++) tr_fan_out_get_status(fan_out, task);
  return fan_out;
}

static rig_request_t take_request(int task) {
  return rig_take_request(task, TRYST__V1__TASK_REQUEST__REQUEST__NOT_SET);
}

enum { REPLY_A, LOSE_A, REPLY_B, ERROR_B, LOSE_B, CLOSE, EVENT_COUNT };
static const char *const event_names[] = {"reply_a", "lose_a", "reply_b", "error_b", "lose_b", "close"};

static void play(int event, tr_fan_out_t *fan_out, const rig_request_t *requests) {
  int task = event <= LOSE_A ? A : B;
  if (event == CLOSE) {
    tr_fan_out_close(fan_out);
  } else if (event == LOSE_A || event == LOSE_B) {
    test_peer_lose(rig.peers[task]);
  } else if (event == ERROR_B) {
    rig_reply(B, requests[B], tr_invalid("refused"));
  } else {
    test_peer_send(rig.peers[task], (tr_packet_t){.kind = TR_PACKET_REPLY,
                                                  .id = requests[task].id,
                                                  .fields = TR_MAKE_FIELDS(reply, .incarnation = 100u + task)});
  }
}

static void check_status(tr_status_t status, int cause) {
  if (cause < 0) {
    assert_ok(status);
    return;
  }
  assert_non_null(status);
  assert_string_equal(tr_status_origin(status).task, cause == LOSE_A ? NAME_A : NAME_B);
  assert_fails(status, cause == ERROR_B ? TR_INVALID_ARGUMENT : TR_UNAVAILABLE,
               cause == ERROR_B ? "on " NAME_B ": refused" : "cannot reach");
}

// Each request ends with the first event of its task, and later ones are ignored.
static void it_ends_once_with_the_first_failure_in_every_order(TR_UNUSED void **state) {
  int events[EVENT_COUNT] = {REPLY_A, LOSE_A, REPLY_B, ERROR_B, LOSE_B, CLOSE};
  do {
    for (int task = 0; task < TASK_COUNT; task++) rig_reconnect(task);
    result_t result = {0};
    tr_fan_out_t *fan_out = ask_both_tasks(&result);
    rig_request_t requests[] = {take_request(A), take_request(B)};
    int ended_by[TASK_COUNT] = {-1, -1};
    int cause = -1;
    bool is_closed = false;
    for (int i = 0; i < EVENT_COUNT; i++) {
      int event = events[i];
      play(event, fan_out, requests);
      int *end = &ended_by[event <= LOSE_A ? A : B];
      is_closed |= event == CLOSE;
      if (event != CLOSE && *end < 0) {
        *end = event;
        if (cause < 0 && event != REPLY_A && event != REPLY_B) cause = event;
      }
      if (result.done_count != (is_closed && ended_by[A] >= 0 && ended_by[B] >= 0))
        fail_msg("it has ended %d times after%s", result.done_count, test_order_text(events, i + 1, event_names));
    }
    check_status(result.status, cause);
    for (int task = 0; task < TASK_COUNT; task++) {
      bool has_replied = ended_by[task] == REPLY_A || ended_by[task] == REPLY_B;
      assert_int_equal(result.replies[task].has_succeeded, has_replied);
      assert_int_equal(result.replies[task].incarnation, has_replied ? 100 + task : 0);
    }
  } while (test_next_order(events, EVENT_COUNT));
}

static void a_link_that_has_broken_already_fails_its_request(TR_UNUSED void **state) {
  result_t result = {0};
  test_peer_lose(rig.peers[A]);
  tr_fan_out_close(ask_both_tasks(&result));
  TR_AUTO_BUF awaited = {0};
  tr_fan_outs_describe_wait(fan_outs, &result, &awaited);
  assert_string_equal(awaited.data, "an answer from " NAME_B " at 127.0.0.1:2");
  rig_reply(B, take_request(B), TR_OK);
  assert_int_equal(result.done_count, 1);
  check_status(result.status, LOSE_A);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(it_ends_once_with_the_first_failure_in_every_order, set_up, tear_down),
      cmocka_unit_test_setup_teardown(a_link_that_has_broken_already_fails_its_request, set_up, tear_down),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

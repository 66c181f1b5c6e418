#include "master/expiry.h"

#include "master/handle.h"
#include "master/session_internal.h"
#include "master/step_internal.h"
#include "master/step_monitor.h"
#include "tests/master/rig.h"

#define TIMEOUT (rig.options.limits.session_timeout)
#define CLAIM_DELAY (500 * TR_MILLISECOND)

static tr_fan_outs_t *fan_outs;
static tr_graph_cache_t *graphs;
static tr_step_monitor_t *monitor;
static tr_step_manager_t *steps;
static tr_session_manager_t *sessions;
static tr_master_expiry_t *expiry;

static int set_up(void **state) {
  rig_set_up_without_master(state);
  assert_ok(tr_fan_outs_create(&rig.options, &fan_outs));
  assert_ok(tr_graph_cache_create(fan_outs, &graphs));
  assert_ok(tr_step_monitor_create(&monitor));
  assert_ok(tr_step_manager_create(&rig.options, monitor, &steps));
  assert_ok(tr_session_manager_create(&rig.options, graphs, steps, &sessions));
  assert_ok(tr_master_expiry_create(&rig.options, sessions, &expiry));
  return 0;
}

static int tear_down(void **state) {
  tr_master_expiry_stop(expiry);
  tr_session_manager_stop(sessions);
  tr_master_expiry_destroy(expiry);
  tr_session_manager_destroy(sessions);
  tr_step_manager_destroy(steps);
  tr_step_monitor_destroy(monitor);
  tr_graph_cache_destroy(graphs);
  tr_fan_outs_destroy(fan_outs);
  return rig_tear_down(state);
}

static tr_session_t *open_session(bool is_internal) {
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(&rig.session_request, &bytes);
  tr_session_t *session;
  assert_ok(tr_session_create(&rig.options, (tr_reader_t){tr_buf_str(&bytes), .remaining = bytes.size},
                              (tr_session_options_t){0}, &session));
  assert_ok(tr_session_manager_add(sessions, session, is_internal));
  return session;
}

static tr_status_t use(const tr_session_t *session) {
  TR_AUTO_SESSION *found = NULL;
  return tr_session_manager_find(sessions, tr_handle_format(tr_session_id(session)).text, &found);
}

// Returns a new step of a graph that both tasks have accepted.
static tr_step_t *create_step(tr_session_t *session) {
  TR_AUTO_PREPARED_GRAPH *prepared = NULL;
  assert_ok(tr_graph_cache_prepare(graphs, session, &rig_spec, &prepared));
  rig_accept_partitions();
  tr_step_t *step;
  assert_ok(tr_step_create(steps, prepared, &step));
  return step;
}

static void advance(int64_t duration) { test_clock_advance(rig.env.timers, duration); }

static void an_unused_session_expires_within_a_quarter_of_the_timeout(TR_UNUSED void **state) {
  TR_AUTO_SESSION *early = open_session(false);
  advance(TIMEOUT / 4 - 1);
  TR_AUTO_SESSION *late = open_session(false);
  advance(TIMEOUT);
  assert_false(tr_session_is_closed(early) || tr_session_is_closed(late));
  advance(1);
  assert_fails(use(early), TR_ABORTED, "has expired");
  assert_fails(use(late), TR_ABORTED, "has expired");
}

static void each_use_restarts_the_timeout(TR_UNUSED void **state) {
  TR_AUTO_SESSION *session = open_session(false);
  for (int i = 0; i < 3; i++) {
    advance(TIMEOUT);
    assert_ok(use(session));
  }
  advance(TIMEOUT + TIMEOUT / 4);
  assert_true(tr_session_is_closed(session));
}

static void the_timeout_starts_only_when_a_waiting_call_ends(TR_UNUSED void **state) {
  TR_AUTO_SESSION *session = open_session(false);
  TR_AUTO_STEP *step = create_step(session);
  advance(TIMEOUT);
  rig_call_t call;
  rig_call_init(&call);
  tr_step_run(step, &call.call);
  advance(10 * TIMEOUT);
  rig_send_finish(A, tr_step_id(step), tr_invalid("at last"));
  assert_answer(&call, TR_INVALID_ARGUMENT, "at last", NAME_A);
  advance(TIMEOUT);
  assert_false(tr_session_is_closed(session));
  advance(TIMEOUT / 4);
  assert_true(tr_session_is_closed(session));
  rig_call_deinit(&call);
}

static void an_internal_session_outlasts_the_timeout_and_a_reset(TR_UNUSED void **state) {
  TR_AUTO_SESSION *internal = open_session(true);
  advance(10 * TIMEOUT);
  TR_AUTO_SESSION *client = open_session(false);
  tr_session_manager_close_clients(sessions, tr_error(TR_CANCELLED, "reset"));
  assert_true(tr_session_is_closed(client));
  assert_ok(use(internal));
  tr_session_manager_close(sessions, internal, tr_error(TR_CANCELLED, "done"));
}

static void sessions_are_claimed_on_a_task_whose_link_has_broken(TR_UNUSED void **state) {
  TR_AUTO_SESSION *known = open_session(false);
  TR_AUTO_SESSION *unknown_to_the_tasks = open_session(false);
  TR_AUTO_STEP *step = create_step(known);
  for (int attempt = 0; attempt < 2; attempt++) {
    test_peer_lose(rig.peers[A]);
    rig_reconnect(A);
    advance(CLAIM_DELAY - 1);
    assert_int_equal(test_peer_count(rig.peers[A], TR_PACKET_REQUEST), 0);
    advance(1);
    const Tryst__V1__ClaimSessions *claim = TAKE_REQUEST(A, CLAIM_SESSIONS).message->claim_sessions;
    assert_int_equal(claim->n_session, 1);
    assert_int_equal(claim->session[0], tr_session_id(known));
  }
  assert_int_equal(test_peer_count(rig.peers[B], TR_PACKET_REQUEST), 0);

  tr_master_expiry_stop(expiry);
  test_peer_lose(rig.peers[A]);
  rig_reconnect(A);
  advance(10 * TIMEOUT);
  assert_int_equal(test_peer_count(rig.peers[A], TR_PACKET_REQUEST), 0);
  assert_false(tr_session_is_closed(known));
}

#define expiry_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      expiry_test(an_unused_session_expires_within_a_quarter_of_the_timeout),
      expiry_test(each_use_restarts_the_timeout),
      expiry_test(the_timeout_starts_only_when_a_waiting_call_ends),
      expiry_test(an_internal_session_outlasts_the_timeout_and_a_reset),
      expiry_test(sessions_are_claimed_on_a_task_whose_link_has_broken),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

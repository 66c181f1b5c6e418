// How long sessions, their partitions and their pull tables last.
#include "tests/worker/fixture.h"
#include "worker/direct_run.h"

#define SWEEP (ORPHAN_TIMEOUT / 4)

static void reconnect(fixture_t *f) {
  test_peer_destroy(f->master);
  f->master = test_peer_create(f->network.links, "");
}

static tr_status_t run_step(fixture_t *f, uint64_t step) {
  push_tensor(f, step, 7);
  start_step(f, step, 0);
  return take_status(f->master, TR_PACKET_FINISH);
}

static void a_session_outlasts_its_link_for_the_orphan_timeout(TR_UNUSED void **state) {
  for (int has_expired = 0; has_expired <= 1; has_expired++) {
    fixture_t f;
    fixture_init(&f);
    assert_ok(register_graph(&f, RELAY("")));
    advance(&f, 2 * ORPHAN_TIMEOUT);  // While the link stands, no sweep counts.
    lose(&f, f.master);
    advance(&f, ORPHAN_TIMEOUT + SWEEP - 1 + has_expired);
    reconnect(&f);
    assert_fails(run_step(&f, STEP), has_expired ? TR_ABORTED : TR_CODE_OK, has_expired ? "has lost this session" : "");
    fixture_deinit(&f);
  }
}

static void a_claim_or_a_step_over_a_new_link_keeps_a_session(TR_UNUSED void **state) {
  for (int is_claimed = 0; is_claimed <= 1; is_claimed++) {
    fixture_t f;
    fixture_init(&f);
    assert_ok(register_graph(&f, RELAY("")));
    lose(&f, f.master);
    advance(&f, ORPHAN_TIMEOUT);
    reconnect(&f);
    Tryst__V1__ClaimSessions claim = TRYST__V1__CLAIM_SESSIONS__INIT;
    claim.session = (uint64_t[]){SESSION};
    claim.n_session = 1;
    Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
    request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLAIM_SESSIONS;
    request.claim_sessions = &claim;
    assert_ok(is_claimed ? ask(&f, &request) : run_step(&f, STEP));
    advance(&f, 2 * ORPHAN_TIMEOUT);
    assert_ok(run_step(&f, STEP + 1));
    fixture_deinit(&f);
  }
}

// Requests are served on blocking streams, so one from a broken link may come after those from its successor.
static void a_late_request_from_a_broken_link_does_not_take_the_session_back(TR_UNUSED void **state) {
  fixture_t f;
  fixture_init(&f);
  assert_ok(register_graph(&f, RELAY("")));
  test_peer_t *broken = f.master;
  lose(&f, broken);
  reconnect(&f);
  assert_ok(run_step(&f, STEP));
  Tryst__V1__RegisterPartition registration = TRYST__V1__REGISTER_PARTITION__INIT;
  registration.session = SESSION;
  registration.partition = PARTITION + 1;
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_REGISTER_PARTITION;
  request.register_partition = &registration;
  tr_packet_t packet = {.kind = TR_PACKET_REQUEST};
  assert_ok(tr_packet_set_message(&packet, NULL, &request));
  send_from(&f, broken, packet);
  assert_int_equal(test_peer_count_refused(broken, TR_PACKET_REPLY), 1);
  advance(&f, 2 * ORPHAN_TIMEOUT);
  assert_ok(run_step(&f, STEP + 1));
  fixture_deinit(&f);
}

static void a_running_step_outlasts_the_release_of_its_partition_or_session(TR_UNUSED void **state) {
  for (int closes = 0; closes <= 1; closes++) {
    fixture_t f;
    fixture_init(&f);
    assert_ok(register_graph(&f, RELAY("")));
    assert_fails(register_graph(&f, RELAY("")), TR_ABORTED, "has this partition already");
    start_step(&f, STEP, 0);
    Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
    request.request_case =
        closes ? TRYST__V1__TASK_REQUEST__REQUEST_CLOSE_SESSION : TRYST__V1__TASK_REQUEST__REQUEST_RELEASE_PARTITION;
    *(closes ? &request.close_session : &request.release_partition) = closes ? SESSION : PARTITION;
    assert_ok(ask(&f, &request));
    push_tensor(&f, STEP, 7);
    assert_ok(take_status(f.master, TR_PACKET_FINISH));
    assert_fails(run_step(&f, STEP + 1), TR_ABORTED, "has lost this session");
    fixture_deinit(&f);
  }
}

static const tr_named_edge_t edge = {.tensor_name = {"t", 1}};

static void pull(fixture_t *f) {
  TR_AUTO_BUF name = {0};
  tr_edge_name_write(&edge, &name);
  uint64_t incarnation = tr_worker_incarnation(f->worker);
  send_from(f, f->other,
            (tr_packet_t){.kind = TR_PACKET_PULL,
                          .fields = TR_MAKE_FIELDS(pull, {.edge = tr_edge_number(tr_buf_str(&name))}, STEP),
                          .payload = tr_tensor_scalar(TR_UINT64, &incarnation)});
}

static void a_pull_for_a_step_that_never_starts_expires_unless_an_eager_session_is_open(TR_UNUSED void **state) {
  fixture_t f;
  fixture_init(&f);
  tr_worker_session_t *session = open_eager_session(&f);
  pull(&f);
  advance(&f, 2 * ORPHAN_TIMEOUT);
  tr_worker_session_close(session);
  advance(&f, ORPHAN_TIMEOUT + SWEEP - 1);
  assert_int_equal(test_peer_count(f.other, TR_PACKET_PULLED), 0);
  advance(&f, 1);
  assert_fails(take_status(f.other, TR_PACKET_PULLED), TR_ABORTED, "has not started");
  fixture_deinit(&f);
}

static void a_session_keeps_its_sent_tensors_until_it_is_closed(TR_UNUSED void **state) {
  fixture_t f;
  fixture_init(&f);
  TR_AUTO_TENSOR value = make_tensor(7);
  tr_worker_session_t *session = open_eager_session(&f);
  assert_ok(tr_worker_session_send(session, STEP, &edge, &value));
  pull(&f);
  assert_int_equal(take_number(f.other, TR_PACKET_PULLED), 7);
  pull(&f);
  tr_worker_session_close((tr_worker_session_t *)tr_retain(&session->object));
  assert_fails(take_status(f.other, TR_PACKET_PULLED), TR_ABORTED, "the session has been closed");
  value = make_tensor(8);
  assert_fails(tr_worker_session_send(session, STEP, &edge, &value), TR_ABORTED, "the session has been closed");
  tr_worker_session_release(&session);
  fixture_deinit(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_session_outlasts_its_link_for_the_orphan_timeout),
      cmocka_unit_test(a_claim_or_a_step_over_a_new_link_keeps_a_session),
      cmocka_unit_test(a_late_request_from_a_broken_link_does_not_take_the_session_back),
      cmocka_unit_test(a_running_step_outlasts_the_release_of_its_partition_or_session),
      cmocka_unit_test(a_pull_for_a_step_that_never_starts_expires_unless_an_eager_session_is_open),
      cmocka_unit_test(a_session_keeps_its_sent_tensors_until_it_is_closed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

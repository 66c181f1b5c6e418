// Sessions and their prepared graphs: caching, failed preparations, and closing at each moment.
#include <pthread.h>

#include "tests/master/rig.h"
#include "tests/support/gate.h"

typedef struct {
  tr_prepared_graph_waiter_t waiter;
  int ready_count;
  tr_status_t status;
} waiter_t;

static void record_ready(tr_prepared_graph_waiter_t *base, tr_status_t status) {
  waiter_t *waiter = TR_CONTAINER_OF(base, waiter_t, waiter);
  waiter->ready_count++;
  waiter->status = status;
}

static tr_prepared_graph_t *prepare(tr_session_t *session, waiter_t *waiter) {
  tr_prepared_graph_t *prepared;
  assert_ok(tr_master_prepare_graph(rig.master, session, &rig_spec, &prepared));
  *waiter = (waiter_t){.waiter.ready = record_ready};
  tr_prepared_graph_await(prepared, &waiter->waiter);
  return prepared;
}

static int count_requests(int task) {
  tr_streams_drain(rig.env.blocking_streams);
  return test_peer_count(rig.peers[task], TR_PACKET_REQUEST);
}

static void a_signature_is_prepared_once_in_each_session(TR_UNUSED void **state) {
  tr_session_t *sessions[] = {rig_open_session(), rig_open_session()};
  waiter_t waiters[3];
  TR_AUTO_PREPARED_GRAPH *first = prepare(sessions[0], &waiters[0]);
  TR_AUTO_PREPARED_GRAPH *again = prepare(sessions[0], &waiters[1]);
  assert_ptr_equal(again, first);
  assert_int_equal(count_requests(A), 1);
  rig_accept_partitions();
  TR_AUTO_PREPARED_GRAPH *other = prepare(sessions[1], &waiters[2]);
  assert_ptr_not_equal(other, first);
  rig_accept_partitions();
  for (size_t i = 0; i < TR_COUNT_OF(waiters); i++) {
    assert_int_equal(waiters[i].ready_count, 1);
    assert_ok(waiters[i].status);
  }
  for (size_t i = 0; i < TR_COUNT_OF(sessions); i++) rig_end_session(sessions[i]);
}

static void a_failed_preparation_names_its_task_and_is_tried_again(TR_UNUSED void **state) {
  tr_session_t *session = rig_open_session();
  waiter_t waiter;
  tr_prepared_graph_t *failed = prepare(session, &waiter);
  rig_request_t registration = TAKE_REQUEST(A, REGISTER_PARTITION);
  assert_false(registration.message->register_partition->expects_session);
  rig_reply(A, registration, TR_OK);
  rig_reply(B, TAKE_REQUEST(B, REGISTER_PARTITION), tr_error(TR_NOT_FOUND, "no kernel"));
  assert_string_equal(tr_status_origin(waiter.status).task, NAME_B);
  assert_fails(waiter.status, TR_NOT_FOUND, "on " NAME_B ": no kernel");
  tr_prepared_graph_release(&failed);
  for (int task = 0; task < TASK_COUNT; task++) {
    assert_int_equal(TAKE_REQUEST(task, RELEASE_PARTITION).message->release_partition,
                     registration.message->register_partition->partition);
  }

  TR_AUTO_PREPARED_GRAPH *second = prepare(session, &waiter);
  for (int task = 0; task < TASK_COUNT; task++) {
    registration = TAKE_REQUEST(task, REGISTER_PARTITION);
    assert_int_equal(registration.message->register_partition->expects_session, task == A);
    rig_reply(task, registration, TR_OK);
  }
  assert_int_equal(waiter.ready_count, 1);
  assert_ok(waiter.status);
  rig_end_session(session);
}

// A close that overtook the registration would leave the session on the task for good.
static void tasks_are_told_of_a_close_only_after_the_registration_has_ended(TR_UNUSED void **state) {
  tr_session_t *session = rig_open_session();
  uint64_t id = tr_session_id(session);
  waiter_t waiter;
  tr_prepared_graph_t *prepared = prepare(session, &waiter);
  tr_prepared_graph_release(&prepared);
  rig_end_session(session);
  rig_reply(A, TAKE_REQUEST(A, REGISTER_PARTITION), TR_OK);
  assert_int_equal(count_requests(A), 0);

  rig_reply(B, TAKE_REQUEST(B, REGISTER_PARTITION), TR_OK);
  assert_int_equal(waiter.ready_count, 1);
  for (int task = 0; task < TASK_COUNT; task++) {
    assert_int_equal(TAKE_REQUEST(task, CLOSE_SESSION).message->close_session, id);
    assert_int_equal(count_requests(task), 0);
  }
}

static void a_closed_session_takes_no_graph_and_no_step(TR_UNUSED void **state) {
  tr_session_t *session = rig_open_session();
  waiter_t waiter;
  TR_AUTO_PREPARED_GRAPH *prepared = prepare(session, &waiter);
  rig_accept_partitions();
  tr_master_close_session(rig.master, session, tr_error(TR_ABORTED, "closed"));
  TR_AUTO_PREPARED_GRAPH *late = NULL;
  assert_fails(tr_master_prepare_graph(rig.master, session, &rig_spec, &late), TR_CANCELLED, "has been closed");
  TR_AUTO_STEP *step = NULL;
  assert_fails(tr_master_create_step(rig.master, prepared, &step), TR_CANCELLED, "has been closed");
  rig_end_session(session);
}

static void a_close_fails_only_the_steps_of_its_session_even_before_they_run(TR_UNUSED void **state) {
  tr_session_t *sessions[2];
  tr_step_t *steps[2];
  rig_call_t calls[2];
  for (int i = 0; i < 2; i++) {
    waiter_t waiter;
    TR_AUTO_PREPARED_GRAPH *prepared = prepare(sessions[i] = rig_open_session(), &waiter);
    rig_accept_partitions();
    assert_ok(tr_master_create_step(rig.master, prepared, &steps[i]));
    rig_call_init(&calls[i]);
  }
  rig_end_session(sessions[0]);
  for (int i = 0; i < 2; i++) tr_step_run(steps[i], &calls[i].call);
  assert_answer(&calls[0], TR_CANCELLED, "the test has ended", NULL);
  assert_int_equal(calls[1].answer_count, 0);
  assert_int_equal(test_peer_count(rig.peers[A], TR_PACKET_START), 1);
  rig_end_session(sessions[1]);
  for (int i = 0; i < 2; i++) {
    tr_step_release(&steps[i]);
    rig_call_deinit(&calls[i]);
  }
}

static uint64_t take_aborted_step(void) {
  tr_packet_t packet = test_peer_take(rig.peers[A], TR_PACKET_ABORT);
  uint64_t id = packet.id;
  tr_packet_deinit(&packet);
  return id;
}

// The order shows that a close follows its session's own steps, and does not search those of all sessions. Some steps
// end beforehand, among them the oldest, so that the remaining ones must still be found.
static void a_close_aborts_its_remaining_steps_oldest_first(TR_UNUSED void **state) {
  enum { STEP_COUNT = 20, CANCEL_EVERY = 3 };
  rig.options.limits.max_steps = STEP_COUNT;
  assert_ok(tr_master_create(&rig.options, rig.network.listener, &rig.master));
  tr_session_t *session = rig_open_session();
  waiter_t waiter;
  TR_AUTO_PREPARED_GRAPH *prepared = prepare(session, &waiter);
  rig_accept_partitions();
  rig_call_t calls[STEP_COUNT];
  uint64_t ids[STEP_COUNT];
  for (int i = 0; i < STEP_COUNT; i++) {
    TR_AUTO_STEP *step = NULL;
    assert_ok(tr_master_create_step(rig.master, prepared, &step));
    ids[i] = tr_step_id(step);
    rig_call_init(&calls[i]);
    tr_step_run(step, &calls[i].call);
  }
  for (int i = 0; i < STEP_COUNT; i += CANCEL_EVERY) {
    tr_cancel_fire(&calls[i].cancel, tr_error(TR_CANCELLED, "not wanted"));
    assert_int_equal(take_aborted_step(), ids[i]);
  }
  rig_end_session(session);
  for (int i = 0; i < STEP_COUNT; i++) {
    if (i % CANCEL_EVERY) assert_int_equal(take_aborted_step(), ids[i]);
    assert_answer(&calls[i], TR_CANCELLED, i % CANCEL_EVERY ? "the test has ended" : "not wanted", NULL);
    rig_call_deinit(&calls[i]);
  }
}

typedef struct {
  tr_session_t *session;
  test_gate_t has_begun;
  tr_status_t refusal;
} client_t;

// Creates steps until it is refused. Each is cancelled at once, except for the first, which the close must end.
static void *create_steps(void *context) {
  client_t *client = context;
  for (bool is_first = true; !client->refusal; is_first = false) {
    TR_AUTO_PREPARED_GRAPH *prepared = NULL;
    TR_AUTO_STEP *step = NULL;
    client->refusal = tr_master_prepare_graph(rig.master, client->session, &rig_spec, &prepared);
    if (!client->refusal) client->refusal = tr_master_create_step(rig.master, prepared, &step);
    test_gate_open(&client->has_begun);
    if (client->refusal || is_first) continue;
    rig_call_t call;
    rig_call_init(&call);
    tr_cancel_fire(&call.cancel, tr_error(TR_CANCELLED, "not wanted"));
    tr_step_run(step, &call.call);
    test_gate_wait(&call.answered);
    rig_call_deinit(&call);
  }
  return NULL;
}

// A step or a graph that slipped in after the close would keep the session alive, and the tasks would not be told.
static void a_close_that_races_with_new_steps_leaves_nothing_behind(TR_UNUSED void **state) {
  for (int round = 0; round < 100; round++) {
    client_t client = {.session = rig_open_session()};
    waiter_t waiter;
    tr_prepared_graph_t *prepared = prepare(client.session, &waiter);
    rig_accept_partitions();
    tr_prepared_graph_release(&prepared);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, create_steps, &client), 0);
    test_gate_wait(&client.has_begun);
    tr_master_close_session(rig.master, client.session, tr_error(TR_ABORTED, "closed"));
    pthread_join(thread, NULL);
    assert_fails(client.refusal, TR_CANCELLED, "has been closed");
    tr_session_release(&client.session);
    for (int task = 0; task < TASK_COUNT; task++) TAKE_REQUEST(task, CLOSE_SESSION);
  }
}

static void sessions_are_refused_past_the_limit_and_after_a_stop(TR_UNUSED void **state) {
  tr_session_t *sessions[] = {rig_open_session(), rig_open_session(), rig_open_session()};
  tr_session_t *refused;
  assert_fails(tr_master_open_session(rig.master, &rig.session_request, (tr_session_options_t){0}, &refused),
               TR_RESOURCE_EXHAUSTED, "--max-sessions");
  rig_end_session(sessions[0]);
  tr_master_stop(rig.master);
  assert_fails(tr_master_open_session(rig.master, &rig.session_request, (tr_session_options_t){0}, &refused),
               TR_UNAVAILABLE, "the master is stopping");
  assert_int_equal(rig_status()->sessions, 2);  // A stop leaves internal sessions to their owners.
  rig_end_session(sessions[1]);
  rig_end_session(sessions[2]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      rig_test(a_signature_is_prepared_once_in_each_session),
      rig_test(a_failed_preparation_names_its_task_and_is_tried_again),
      rig_test(tasks_are_told_of_a_close_only_after_the_registration_has_ended),
      rig_test(a_closed_session_takes_no_graph_and_no_step),
      rig_test(a_close_fails_only_the_steps_of_its_session_even_before_they_run),
      cmocka_unit_test_setup_teardown(a_close_aborts_its_remaining_steps_oldest_first, rig_set_up_without_master,
                                      rig_tear_down),
      rig_test(a_close_that_races_with_new_steps_leaves_nothing_behind),
      rig_test(sessions_are_refused_past_the_limit_and_after_a_stop),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

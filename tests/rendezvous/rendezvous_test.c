#include "rendezvous/rendezvous.h"

#include "base/timer.h"
#include "rendezvous/credit.h"
#include "tests/support/gate.h"
#include "tests/support/support.h"

typedef enum { SEND, RECEIVE, CANCEL, DEADLINE, ABORT, EVENT_COUNT } event_t;

enum { ELEMENTS = 100 };  // Enough for a buffer, so that a lost tensor is a leak.

static const tr_key_t key = {1, 2, 3};

typedef struct {
  tr_recv_t recv;
  atomic_int done_count;
  tr_code_t code;
  int32_t number;  // -1 for a dead tensor.
} receiver_t;

typedef struct {
  tr_rendezvous_t rendezvous;
  tr_cancel_t cancel;
  tr_timers_t *timers;
  tr_timer_t deadline;
  test_gate_t deadline_has_passed;
  receiver_t receiver;
  tr_code_t send_code;
  pthread_barrier_t start;
} scene_t;

static void record(tr_recv_t *recv, tr_status_t status) {
  receiver_t *receiver = TR_CONTAINER_OF(recv, receiver_t, recv);
  receiver->code = tr_status_code(status);
  receiver->number = tr_tensor_is_set(&recv->value) ? (int32_t)tr_tensor_int(&recv->value, 0) : -1;
  tr_tensor_release(&recv->value);
  tr_status_free(status);
  receiver->done_count++;
}

static void receive(tr_rendezvous_t *rendezvous, receiver_t *receiver, tr_key_t wanted, tr_cancel_t *cancel) {
  receiver->recv = (tr_recv_t){.key = wanted, .route = TR_LOCAL_ROUTE, .cancel = cancel, .done = record};
  tr_rendezvous_recv(rendezvous, &receiver->recv);
}

static tr_code_t send_number(tr_rendezvous_t *rendezvous, tr_tensor_message_t message, int32_t number) {
  tr_status_t status = tr_tensor_create_zeros(NULL, TR_INT32, TR_SHAPE(ELEMENTS), &message.value);
  if (!status) {
    *(int32_t *)tr_tensor_data(&message.value) = number;
    status = tr_rendezvous_send(rendezvous, TR_LOCAL_ROUTE, &message);
  }
  tr_code_t code = tr_status_code(status);
  tr_status_free(status);
  return code;
}

static void pass_deadline(tr_timer_t *timer) {
  scene_t *scene = TR_CONTAINER_OF(timer, scene_t, deadline);
  tr_cancel_fire(&scene->cancel, tr_error(TR_DEADLINE_EXCEEDED, "late"));
  test_gate_open(&scene->deadline_has_passed);
}

static void act(scene_t *scene, event_t event) {
  switch (event) {
    case SEND: scene->send_code = send_number(&scene->rendezvous, (tr_tensor_message_t){.key = key}, 7); break;
    case RECEIVE: receive(&scene->rendezvous, &scene->receiver, key, &scene->cancel); break;
    case CANCEL: tr_cancel_fire(&scene->cancel, tr_error(TR_CANCELLED, "unwanted")); break;
    case ABORT: tr_rendezvous_abort(&scene->rendezvous, tr_error(TR_ABORTED, "failed")); break;
    default:
      tr_timer_start(scene->timers, &scene->deadline, 0, pass_deadline);
      test_gate_wait(&scene->deadline_has_passed);
      tr_timer_stop(scene->timers, &scene->deadline);
  }
}

static void clear(scene_t *scene) {
  tr_rendezvous_deinit(&scene->rendezvous);
  tr_cancel_deinit(&scene->cancel);
}

// How the receive must have ended after these events, or -1 if it must still wait.
static int expected_code(const event_t *events, int count) {
  bool seen[EVENT_COUNT] = {0};
  int token = TR_CODE_OK;
  for (int i = 0; i < count; i++) {
    seen[events[i]] = true;
    if (!token && events[i] == CANCEL) token = TR_CANCELLED;
    if (!token && events[i] == DEADLINE) token = TR_DEADLINE_EXCEEDED;
    if (seen[RECEIVE] && (seen[ABORT] || token || seen[SEND])) return seen[ABORT] ? TR_ABORTED : token;
  }
  return -1;
}

static void play_in_order(tr_timers_t *timers, const event_t *events) {
  scene_t scene = {.timers = timers};
  bool is_aborted = false;
  bool is_sent = false;
  for (int i = 0; i < EVENT_COUNT; i++) {
    int code = expected_code(events, i);
    if (events[i] == ABORT && is_sent && code > TR_CODE_OK) {  // The failed receive has left the tensor.
      receiver_t second = {0};
      receive(&scene.rendezvous, &second, key, NULL);
      assert_int_equal(second.number, 7);
    }
    act(&scene, events[i]);
    if (events[i] == SEND) assert_int_equal(scene.send_code, is_aborted ? TR_ABORTED : TR_CODE_OK);
    is_aborted |= events[i] == ABORT;
    is_sent |= events[i] == SEND;
    code = expected_code(events, i + 1);
    assert_int_equal(scene.receiver.done_count, code >= 0);
    if (code >= 0) assert_int_equal(scene.receiver.code, code);
    if (code >= 0) assert_int_equal(scene.receiver.number, code == TR_CODE_OK ? 7 : -1);
  }
  clear(&scene);
}

static void a_receive_ends_once_and_rightly_in_every_order_of_events(TR_UNUSED void **state) {
  tr_timers_t *timers;
  assert_ok(tr_timers_create(&timers));
  for (int permutation = 0; permutation < 5 * 4 * 3 * 2; permutation++) {
    event_t events[EVENT_COUNT] = {SEND, RECEIVE, CANCEL, DEADLINE, ABORT};
    for (int i = 0, rest = permutation; i < EVENT_COUNT; rest /= EVENT_COUNT - i++) {
      int chosen = i + rest % (EVENT_COUNT - i);
      event_t swapped = events[i];
      events[i] = events[chosen];
      events[chosen] = swapped;
    }
    play_in_order(timers, events);
  }
  tr_timers_destroy(timers);
}

typedef struct {
  scene_t *scene;
  event_t event;
  pthread_t thread;
} actor_t;

static void *act_with_the_others(void *context) {
  actor_t *actor = context;
  pthread_barrier_wait(&actor->scene->start);
  act(actor->scene, actor->event);
  return NULL;
}

static void a_receive_ends_once_when_all_events_race(TR_UNUSED void **state) {
  tr_timers_t *timers;
  assert_ok(tr_timers_create(&timers));
  for (int round = 0; round < 500; round++) {
    scene_t scene = {.timers = timers};
    pthread_barrier_init(&scene.start, NULL, EVENT_COUNT);
    actor_t actors[EVENT_COUNT];
    for (int i = 0; i < EVENT_COUNT; i++) {
      actors[i] = (actor_t){.scene = &scene, .event = (i + round) % EVENT_COUNT};
      assert_int_equal(pthread_create(&actors[i].thread, NULL, act_with_the_others, &actors[i]), 0);
    }
    for (int i = 0; i < EVENT_COUNT; i++) pthread_join(actors[i].thread, NULL);
    assert_int_equal(scene.receiver.done_count, 1);
    assert_int_equal(scene.receiver.number, scene.receiver.code == TR_CODE_OK ? 7 : -1);
    clear(&scene);
  }
  tr_timers_destroy(timers);
}

static void each_key_is_first_in_first_out_past_a_cancelled_receive(TR_UNUSED void **state) {
  scene_t scene = {0};
  receiver_t receivers[4] = {0};
  receive(&scene.rendezvous, &receivers[0], key, &scene.cancel);
  receive(&scene.rendezvous, &receivers[1], key, NULL);
  receive(&scene.rendezvous, &receivers[2], (tr_key_t){2, 1, 3}, NULL);  // It has the same hash.
  act(&scene, CANCEL);
  for (int32_t number = 1; number <= 3; number++)
    send_number(&scene.rendezvous, (tr_tensor_message_t){.key = key}, number);
  receive(&scene.rendezvous, &receivers[3], key, NULL);
  assert_int_equal(receivers[1].number, 1);
  assert_int_equal(receivers[2].done_count, 0);
  assert_int_equal(receivers[3].number, 2);
  act(&scene, ABORT);
  assert_int_equal(receivers[2].code, TR_ABORTED);
  clear(&scene);
}

static void a_dead_tensor_arrives_as_such(TR_UNUSED void **state) {
  scene_t scene = {0};
  assert_ok(tr_rendezvous_send(&scene.rendezvous, TR_LOCAL_ROUTE, &(tr_tensor_message_t){.key = key}));
  act(&scene, RECEIVE);
  assert_int_equal(scene.receiver.code, TR_CODE_OK);
  assert_int_equal(scene.receiver.number, -1);
  clear(&scene);
}

static void an_ack_goes_out_only_when_the_tensor_is_received(TR_UNUSED void **state) {
  scene_t scene = {0};
  receiver_t sender = {0};
  send_number(&scene.rendezvous, (tr_tensor_message_t){.key = key, .wants_ack = true}, 7);
  receive(&scene.rendezvous, &sender, tr_ack_key(key), NULL);
  assert_int_equal(sender.done_count, 0);
  act(&scene, RECEIVE);
  assert_int_equal(sender.done_count, 1);
  clear(&scene);
}

static void one_tensor_in_each_window_asks_for_an_ack(TR_UNUSED void **state) {
  TR_AUTO_TENSOR quarter = {0};
  assert_ok(tr_tensor_create(NULL, TR_UINT8, TR_SHAPE(TR_CREDIT_WINDOW / 4), &quarter));
  size_t spent = 0;
  for (int i = 1; i <= 8; i++) assert_int_equal(tr_credit_spend(&spent, &quarter), i % 4 == 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_receive_ends_once_and_rightly_in_every_order_of_events),
      leak_checked_test(a_receive_ends_once_when_all_events_race),
      leak_checked_test(each_key_is_first_in_first_out_past_a_cancelled_receive),
      leak_checked_test(a_dead_tensor_arrives_as_such),
      leak_checked_test(an_ack_goes_out_only_when_the_tensor_is_received),
      leak_checked_test(one_tensor_in_each_window_asks_for_an_ack),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

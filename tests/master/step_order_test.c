// Runs one step over two tasks in every order of its events, for each pair of faults, and checks the master against a
// small model after each event.
#include "tests/master/rig.h"
#include "tests/support/orders.h"

enum {
  START,  // The tasks accept their partitions, upon which the master starts the step.
  FETCH,  // B sends the fetched tensor.
  FINISH_A,
  FINISH_B,
  FIRST_FAULT,
  ERROR_B = FIRST_FAULT,  // B reports that its part has failed.
  CANCEL,
  DEADLINE,
  LOSE_A,     // The master's link to A breaks.
  B_LOSES_A,  // B reports that its link to A has broken.
  CLOSE,      // The session is closed.
  EVENT_KINDS,
  SUCCESS = EVENT_KINDS,
  UNDECIDED,
};
enum { EVENT_COUNT = FIRST_FAULT + 2, FETCHED_VALUE = 42 };
#define TIMEOUT (10 * TR_SECOND)

static const char *const event_names[] = {"start",  "fetch",    "finish_a", "finish_b",  "error_b",
                                          "cancel", "deadline", "lose_a",   "b_loses_a", "close"};

static const struct {
  tr_code_t code;
  const char *text;
  const char *origin;
} answers[] = {
    [ERROR_B] = {TR_DATA_LOSS, "the kernel has failed", NAME_B},
    [CANCEL] = {TR_CANCELLED, "the client has gone", NULL},
    [DEADLINE] = {TR_DEADLINE_EXCEEDED, "time ran out while waiting for", NULL},
    [LOSE_A] = {TR_UNAVAILABLE, "cannot reach " NAME_A " at 127.0.0.1:1: the link has broken", NAME_A},
    [B_LOSES_A] = {TR_UNAVAILABLE, NAME_B " cannot reach " NAME_A " at 127.0.0.1:1: reset", NAME_A},
    [CLOSE] = {TR_ABORTED, "closed by the test", NULL},
    [SUCCESS] = {TR_CODE_OK, "", NULL},
};

typedef struct {
  bool has_happened[EVENT_KINDS];
  int outcome;           // A fault, SUCCESS or UNDECIDED.
  bool is_started;       // The tasks have been sent the start.
  bool drops_partition;  // The preparation has failed while the session was open.
} model_t;

// A task sends nothing for a step before it has accepted its partition.
static bool is_possible(const int *events) {
  bool has_happened[EVENT_KINDS] = {0};
  for (int i = 0; i < EVENT_COUNT; i++) {
    int event = events[i];
    bool is_from_running_task = event == FETCH || event == FINISH_A || event == FINISH_B || event == ERROR_B;
    if (is_from_running_task && !has_happened[START]) return false;
    has_happened[event] = true;
  }
  return true;
}

static void update_model(model_t *model, int event) {
  bool *has_happened = model->has_happened;
  has_happened[event] = true;
  if (event == START) model->drops_partition = has_happened[LOSE_A] && !has_happened[CLOSE];
  if (model->outcome != UNDECIDED) return;
  if (event == START) {  // A registration waits for all its tasks, so an earlier loss of A shows only now.
    model->is_started = !has_happened[LOSE_A];
    if (!model->is_started) model->outcome = LOSE_A;
  } else if (event == LOSE_A || event == B_LOSES_A) {
    if (model->is_started) model->outcome = event;
  } else if (event >= FIRST_FAULT) {
    model->outcome = event;
  } else if (has_happened[FETCH] && has_happened[FINISH_A] && has_happened[FINISH_B]) {
    model->outcome = SUCCESS;
  }
}

typedef struct {
  tr_session_t *session;
  uint64_t step;
  rig_request_t registrations[TASK_COUNT];
  rig_call_t call;
} scene_t;

static void play(scene_t *scene, int event, bool is_a_lost) {
  switch (event) {
    case START:
      if (!is_a_lost) rig_reply(A, scene->registrations[A], TR_OK);
      rig_reply(B, scene->registrations[B], TR_OK);
      break;
    case FETCH: rig_send_fetch(B, scene->step, 0, FETCHED_VALUE); break;
    case FINISH_A:
      if (!is_a_lost) rig_send_finish(A, scene->step, TR_OK);
      break;
    case FINISH_B: rig_send_finish(B, scene->step, TR_OK); break;
    case ERROR_B: rig_send_finish(B, scene->step, tr_error(TR_DATA_LOSS, "the kernel has failed")); break;
    case CANCEL: tr_cancel_fire(&scene->call.cancel, tr_error(TR_CANCELLED, "the client has gone")); break;
    case DEADLINE: test_clock_advance(rig.env.timers, TIMEOUT); break;
    case LOSE_A: test_peer_lose(rig.peers[A]); break;
    case B_LOSES_A:
      test_peer_send_status(rig.peers[B],
                            (tr_packet_t){.kind = TR_PACKET_LOST,
                                          .id = tr_session_id(scene->session),
                                          .fields = TR_MAKE_FIELDS(lost, .reporter = B, .task = A)},
                            tr_error(TR_UNAVAILABLE, "reset"));
      break;
    default: tr_master_close_session(rig.master, scene->session, tr_error(TR_ABORTED, "closed by the test")); break;
  }
}

#define CHECK(condition)                                                                                \
  do {                                                                                                  \
    if (!(condition)) fail_msg("after%s: %s", test_order_text(events, count, event_names), #condition); \
  } while (0)

// Checks what has been sent and answered after the first `count` events.
static void check(const scene_t *scene, const model_t *model, const int *events, int count) {
  bool has_failed = model->outcome != UNDECIDED && model->outcome != SUCCESS;
  int aborts = has_failed && model->is_started;
  for (int task = 0; task < TASK_COUNT; task++) {
    test_peer_t *peer = rig.peers[task];
    CHECK(test_peer_count(peer, TR_PACKET_START) == model->is_started);
    CHECK(test_peer_count(peer, TR_PACKET_TENSOR) == (model->is_started && task == A));
    CHECK(test_peer_count(peer, TR_PACKET_ABORT) + test_peer_count_refused(peer, TR_PACKET_ABORT) == aborts);
  }
  CHECK(scene->call.answer_count == (model->outcome != UNDECIDED));
  if (model->outcome == UNDECIDED) return;
  CHECK(rig_call_ended_with(&scene->call, answers[model->outcome].code, answers[model->outcome].text,
                            answers[model->outcome].origin));
  CHECK(scene->call.aborts_before_answer == TASK_COUNT * aborts);
  CHECK(has_failed || scene->call.fetched == FETCHED_VALUE);
}

static void check_abort_of_b(const scene_t *scene) {
  if (!test_peer_count(rig.peers[B], TR_PACKET_ABORT)) return;
  tr_packet_t abort = test_peer_take(rig.peers[B], TR_PACKET_ABORT);
  assert_int_equal(abort.id, scene->step);
  assert_fails(tr_packet_status(&abort), tr_status_code(scene->call.status), tr_status_message(scene->call.status));
  tr_packet_deinit(&abort);
}

// Returns the outcome.
static int run_order(const int *events) {
  for (int task = 0; task < TASK_COUNT; task++) rig_reconnect(task);
  scene_t scene = {.session = rig_open_session()};
  tr_prepared_graph_t *prepared;
  tr_step_t *step;
  assert_ok(tr_master_prepare_graph(rig.master, scene.session, &rig_spec, &prepared));
  assert_ok(tr_master_create_step(rig.master, prepared, &step));
  scene.step = tr_step_id(step);
  rig_call_init(&scene.call);
  scene.call.call.deadline = tr_now() + TIMEOUT;
  tr_step_run(step, &scene.call.call);
  tr_step_release(&step);
  tr_prepared_graph_release(&prepared);
  for (int task = 0; task < TASK_COUNT; task++) scene.registrations[task] = TAKE_REQUEST(task, REGISTER_PARTITION);

  model_t model = {.outcome = UNDECIDED};
  for (int i = 0; i < EVENT_COUNT; i++) {
    play(&scene, events[i], model.has_happened[LOSE_A]);
    update_model(&model, events[i]);
    check(&scene, &model, events, i + 1);
  }
  check_abort_of_b(&scene);

  // B is told to close the session only once the step and the prepared graph have released it.
  uint64_t session_id = tr_session_id(scene.session);
  rig_end_session(scene.session);
  if (model.drops_partition) TAKE_REQUEST(B, RELEASE_PARTITION);
  assert_int_equal(TAKE_REQUEST(B, CLOSE_SESSION).message->close_session, session_id);
  rig_call_deinit(&scene.call);
  return model.outcome;
}

static void the_first_fault_or_the_success_answers_the_client_once(TR_UNUSED void **state) {
  int outcome_counts[UNDECIDED + 1] = {0};
  uint64_t total = 0;
  for (int first = FIRST_FAULT; first < EVENT_KINDS; first++) {
    for (int second = first + 1; second < EVENT_KINDS; second++) {
      int events[EVENT_COUNT] = {START, FETCH, FINISH_A, FINISH_B, first, second};
      do {
        if (!is_possible(events)) continue;
        outcome_counts[run_order(events)]++;
        total++;
      } while (test_next_order(events, EVENT_COUNT));
    }
  }
  for (int outcome = FIRST_FAULT; outcome <= SUCCESS; outcome++) assert_true(outcome_counts[outcome] > 0);
  assert_int_equal(outcome_counts[UNDECIDED], 0);
  const Tryst__V1__TaskStatus *status = rig_status();
  assert_int_equal(status->steps, total);
  assert_int_equal(status->failed_steps, total - (uint64_t)outcome_counts[SUCCESS]);
  assert_int_equal(status->sessions, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {rig_test(the_first_fault_or_the_success_answers_the_client_once)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

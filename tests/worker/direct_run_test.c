// Runs whose edges are all pulled, as the eager service makes them.
#include "worker/direct_run.h"

#include "graph/graph_def.h"
#include "graph/passes/prune.h"
#include "graph/passes/roots.h"
#include "tests/support/graphs.h"
#include "tests/support/orders.h"
#include "tests/worker/fixture.h"

#define RECEIVER "in = _Recv() tensor_type=int32" EDGE(OTHER_TASK, OWN_TASK) "\nout = _Retval(in) index=0\n"

enum { NONE = -1 };

typedef struct {
  tr_partition_call_t call;
  tr_tensor_t result;
  int done_count;
  tr_status_t status;
} caller_t;

static void record(tr_partition_call_t *call, tr_status_t status) {
  caller_t *caller = (caller_t *)call;
  caller->done_count++;
  caller->status = status;
}

typedef struct {
  tr_graph_t graph;
  const Tensorflow__GraphDef *def;
} import_t;

static tr_status_t import(void *context) {
  import_t *job = context;
  TR_TRY(tr_graph_import(&job->graph, &(tr_index_t){0}, job->def));
  tr_graph_find_roots(&job->graph);
  return tr_graph_prune(&job->graph);
}

static void run(fixture_t *f, tr_worker_session_t *session, const char *text, tr_cancel_t *cancel, caller_t *caller) {
  TR_AUTO_ARENA arena = {0};
  tr_library_t *library = TR_ARENA_NEW(&arena, tr_library_t, 1);
  import_t job = {{.arena = &arena, .ops = &f->ops, .library = library}, test_graph_def(&arena, text)};
  tr_worker_partition_t *partition;
  assert_ok(tr_arena_guard(&arena, import, &job));
  assert_ok(tr_partition_compile(session, &job.graph, NULL, &partition));
  caller->call = (tr_partition_call_t){
      .step_id = STEP, .cancel = cancel, .results = &caller->result, .result_count = 1, .done = record};
  tr_partition_run(partition, &caller->call);
  tr_release((tr_object_t *)partition);
  drain(f);
}

static void a_run_ends_once_and_rightly_in_every_order(TR_UNUSED void **state) {
  enum { RUN, TENSOR, CANCEL, CLEAN_UP, LOST_LINK, COUNT };
  static const char *const names[] = {"run", "tensor", "cancel", "clean-up", "lost-link"};
  static const int codes[] = {NONE, TR_CODE_OK, TR_CANCELLED, TR_ABORTED, TR_UNAVAILABLE};
  int events[] = {RUN, TENSOR, CANCEL, CLEAN_UP, LOST_LINK};
  do {
    fixture_t f;
    tr_cancel_t cancel = {0};
    caller_t caller = {0};
    bool seen[COUNT] = {0};
    int code = NONE;
    fixture_init(&f);
    tr_worker_session_t *session = open_eager_session(&f);
    for (int i = 0; i < COUNT; seen[events[i++]] = true) {
      switch (events[i]) {
        case RUN: run(&f, session, RECEIVER, &cancel, &caller); break;
        case TENSOR: answer_any_pull(&f, 7); break;
        case CANCEL: tr_cancel_fire(&cancel, tr_error(TR_CANCELLED, "cancelled")); break;
        case CLEAN_UP: tr_worker_clean_up_step(f.worker, STEP); break;
        default: test_peer_lose(f.other); break;
      }
      drain(&f);
      if (events[i] == RUN) {
        code = seen[CANCEL] ? TR_CANCELLED : seen[LOST_LINK] ? TR_UNAVAILABLE : NONE;
      } else if (seen[RUN] && code == NONE) {
        code = codes[events[i]];
      }
      if (caller.done_count != (code != NONE) || (code != NONE && (int)tr_status_code(caller.status) != code))
        fail_msg("the outcome is wrong after:%s", test_order_text(events, i + 1, names));
    }
    assert_int_equal(count_outcomes(&f, (tr_code_t)code), 1);
    if (code == TR_CODE_OK) assert_int_equal(tr_tensor_int(&caller.result, 0), 7);
    if (code == TR_UNAVAILABLE) assert_string_equal(tr_status_origin(caller.status).task, OTHER_TASK);
    tr_status_free(caller.status);
    tr_tensor_release(&caller.result);
    tr_cancel_deinit(&cancel);
    tr_worker_session_close(session);
    fixture_deinit(&f);
  } while (test_next_order(events, COUNT));
}

static void a_failed_node_fails_the_steps_other_runs_with_its_origin(TR_UNUSED void **state) {
  fixture_t f;
  caller_t callers[3] = {0};
  fixture_init(&f);
  tr_worker_session_t *session = open_eager_session(&f);
  run(&f, session, RECEIVER, NULL, &callers[0]);
  run(&f, session, "unfed = Placeholder() dtype=int32\nout = _Send(unfed)" EDGE(OWN_TASK, OTHER_TASK) "\n", NULL,
      &callers[1]);
  run(&f, session, RECEIVER, NULL, &callers[2]);
  for (size_t i = 0; i < TR_COUNT_OF(callers); i++) {
    assert_int_equal(callers[i].done_count, 1);
    assert_string_equal(tr_status_origin(callers[i].status).task, OWN_TASK);
    assert_string_equal(tr_status_origin(callers[i].status).node, "unfed");
    assert_fails(callers[i].status, TR_INVALID_ARGUMENT, "unfed");
  }
  tr_worker_session_close(session);
  fixture_deinit(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_run_ends_once_and_rightly_in_every_order),
      cmocka_unit_test(a_failed_node_fails_the_steps_other_runs_with_its_origin),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

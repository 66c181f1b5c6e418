// Sessions and steps, on a cluster of real processes.
#include <semaphore.h>
#include <signal.h>
#include <string.h>

#include "tests/api/checks.h"

// A queue on ps 0, whose elements `take` doubles on worker 1.
typedef struct {
  test_cluster_t cluster;
  tryst_graph_t *graph;
  tryst_client_t *client;
  tryst_session_t *session;
  tryst_step_t *put;
  tryst_step_t *take;
} fixture_t;

static int set_up(void **state) {
  static fixture_t fixture;
  fixture_t *f = *state = &fixture;
  *f = (fixture_t){.cluster = test_cluster_start(NULL), .graph = new_graph()};
  assert_ok(tryst_graph_add(f->graph, "queue", "FIFOQueueV2", NULL, L("component_types=[int32]", "shared_name=q"),
                            "/job:ps/task:0"));
  ADD(f->graph, "x", "Placeholder", NULL, L("dtype=int32"));
  ADD(f->graph, "put", "QueueEnqueueV2", L("queue", "x"), NULL);
  ADD(f->graph, "size", "QueueSizeV2", L("queue"), NULL);
  ADD(f->graph, "next", "QueueDequeueV2", L("queue"), L("component_types=[int32]"));
  assert_ok(tryst_graph_add(f->graph, "take", "AddV2", L("next", "next"), NULL, "/job:worker/task:1"));
  assert_ok(tryst_connect(f->cluster.addresses[TEST_WORKER_0], NULL, &f->client));
  assert_ok(tryst_session_open(f->client, f->graph, NULL, TIMEOUT_MS, &f->session));
  assert_ok(tryst_step_prepare(f->session, L("x"), NULL, L("put"), NULL, TIMEOUT_MS, &f->put));
  assert_ok(tryst_step_prepare(f->session, NULL, L("take"), NULL, L("trace"), TIMEOUT_MS, &f->take));
  return 0;
}

static int tear_down(void **state) {
  fixture_t *f = *state;
  tryst_step_destroy(f->put);
  tryst_step_destroy(f->take);
  tryst_session_destroy(f->session);
  tryst_client_destroy(f->client);
  tryst_graph_destroy(f->graph);
  return test_clean_up_processes(state);
}

static void put(const fixture_t *f, const char *literal) {
  TR_AUTO(array) *value = array_of(TRYST_DTYPE_INT32, literal);
  assert_ok(tryst_step_run(f->put, &value, TIMEOUT_MS, NULL));
}

static tryst_run_t *start_taking(const fixture_t *f, int64_t timeout_ms) {
  tryst_run_t *run;
  assert_ok(tryst_step_start(f->take, NULL, timeout_ms, NULL, NULL, &run));
  return run;
}

static void a_run_ends_when_its_input_comes_and_has_a_trace(void **state) {
  TR_AUTO(run) *run = start_taking(*state, TRYST_FOREVER);
  assert_false(tryst_run_is_done(run));
  put(*state, "[1, 2, 3, 4, 5]");
  tryst_array_t *value;
  assert_ok(tryst_run_wait(run, &value));
  assert_array(value, "[2, 4, 6, 8, 10]");
  assert_true(tryst_run_is_done(run));
  assert_ok(tryst_run_wait(run, &value));
  assert_null(value);
  TR_AUTO_FREE char *trace = NULL;
  assert_ok(tryst_run_trace(run, &trace));
  assert_non_null(strstr(trace, "/job:ps/replica:0/task:0"));
  assert_non_null(strstr(trace, "/job:worker/replica:0/task:1"));
}

static void timeouts_and_cancels_end_a_blocked_step(void **state) {
  fixture_t *f = *state;
  tryst_array_t *value;
  assert_fails(tryst_step_run(f->take, NULL, 50, &value), TR_DEADLINE_EXCEEDED, "");
  assert_null(value);
  TR_AUTO(run) *late = start_taking(f, 50);
  assert_fails(tryst_run_wait(late, &value), TR_DEADLINE_EXCEEDED, "");
  TR_AUTO(run) *unwanted = start_taking(f, TRYST_FOREVER);
  TR_AUTO(run) *blocked = start_taking(f, TRYST_FOREVER);
  tryst_run_cancel(unwanted);
  assert_fails(tryst_run_wait(unwanted, &value), TR_CANCELLED, "the run was cancelled");
  assert_false(tryst_run_is_done(blocked));
  tryst_session_close(f->session);
  assert_fails(tryst_run_wait(blocked, &value), TR_CANCELLED, "closed");
  assert_fails(tryst_step_run(f->take, NULL, TIMEOUT_MS, &value), TR_CANCELLED, "closed");
}

typedef struct {
  int sum;
  sem_t ended;
} results_t;

static void add_and_destroy(tryst_run_t *run, void *context) {
  results_t *results = context;
  TR_AUTO(array) *value = NULL;
  tryst_status_free(tryst_run_wait(run, &value));
  if (value) results->sum += *(int32_t *)tryst_array_elements(value);
  tryst_run_destroy(run);
  sem_post(&results->ended);
}

static void each_callback_comes_once_unless_its_run_is_destroyed(void **state) {
  enum { COUNT = 50 };
  fixture_t *f = *state;
  results_t results = {0};
  sem_init(&results.ended, 0, 0);
  tryst_run_t *run;
  for (int i = 0; i < COUNT; i++)
    assert_ok(tryst_step_start(f->take, NULL, TIMEOUT_MS, add_and_destroy, &results, &run));
  for (int i = 0; i < COUNT; i++) put(f, "3");
  for (int i = 0; i < COUNT; i++) sem_wait(&results.ended);
  assert_int_equal(results.sum, COUNT * 6);

  assert_ok(tryst_step_start(f->take, NULL, TIMEOUT_MS, add_and_destroy, &results, &run));
  tryst_run_destroy(run);
  TR_AUTO(run) *later = start_taking(f, 50);
  assert_fails(tryst_run_wait(later, NULL), TR_DEADLINE_EXCEEDED, "");
  assert_int_equal(sem_trywait(&results.ended), -1);
}

static tryst_array_t *size_in_new_session(const fixture_t *f, tryst_list_t options) {
  TR_AUTO(session) *session = NULL;
  TR_AUTO(step) *step = NULL;
  tryst_array_t *size;
  assert_ok(tryst_session_open(f->client, f->graph, options, TIMEOUT_MS, &session));
  assert_ok(tryst_step_prepare(session, NULL, L("size"), NULL, NULL, TIMEOUT_MS, &step));
  assert_ok(tryst_step_run(step, NULL, TIMEOUT_MS, &size));
  return size;
}

static void options_isolate_a_session_or_make_its_placement_strict(void **state) {
  fixture_t *f = *state;
  put(f, "1");
  assert_ok(tryst_graph_add(f->graph, "elsewhere", "NoOp", NULL, NULL, "/device:GPU:0"));
  assert_array(size_in_new_session(f, NULL), "1");
  assert_array(size_in_new_session(f, L("isolate")), "0");
  tryst_session_t *session;
  assert_fails(tryst_session_open(f->client, f->graph, L("strict-placement"), TIMEOUT_MS, &session),
               TR_INVALID_ARGUMENT, "elsewhere");
  assert_fails(tryst_session_open(f->client, f->graph, L("isolated"), TIMEOUT_MS, &session), TR_INVALID_ARGUMENT,
               "unknown option 'isolated'");
  assert_null(session);
}

static void wrong_feeds_and_a_dead_master_are_errors(void **state) {
  fixture_t *f = *state;
  TR_AUTO(array) *real = array_of(TRYST_DTYPE_FLOAT, "1");
  assert_fails(tryst_step_run(f->put, &real, TIMEOUT_MS, NULL), TR_INVALID_ARGUMENT, "float");
  assert_fails(tryst_step_run(f->put, NULL, TIMEOUT_MS, NULL), TR_INVALID_ARGUMENT, "feed 0");
  TR_AUTO(run) *run = start_taking(f, TRYST_FOREVER);
  test_process_signal(f->cluster.tasks[TEST_WORKER_0], SIGKILL);
  assert_fails(tryst_run_wait(run, NULL), TR_UNAVAILABLE, "");
}

static tr_status_t run_without_feeds(tryst_session_t *session, const char *fetch, bool is_asynchronous) {
  TR_AUTO(step) *step = NULL;
  TR_AUTO(run) *run = NULL;
  TR_AUTO(array) *value = NULL;
  assert_ok(tryst_step_prepare(session, NULL, L(fetch), NULL, NULL, TIMEOUT_MS, &step));
  if (!is_asynchronous) return tryst_step_run(step, NULL, TIMEOUT_MS, &value);
  assert_ok(tryst_step_start(step, NULL, TIMEOUT_MS, NULL, NULL, &run));
  return tryst_run_wait(run, &value);
}

static void an_unfed_input_is_called_by_its_name_in_the_signature(TR_UNUSED void **state) {
  static const char text[] =
      "graph_def { node { name: 'p' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }"
      "            node { name: 'q' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } } }"
      "signature_def { key: 'serving_default' value { inputs { key: 'left' value { name: 'p:0' } }"
      "                                               inputs { key: 'right' value { name: 'q:0' } } } }";
  TR_AUTO(graph) *graph = NULL;
  assert_ok(tryst_graph_parse(text, sizeof text - 1, NULL, &graph));
  ADD(graph, "negated", "Neg", L("q"), NULL);
  ADD(graph, "sum", "AddV2", L("p", "q"), NULL);
  ADD(graph, "private", "Placeholder", NULL, L("dtype=int32"));
  TR_AUTO(client) *client = NULL;
  TR_AUTO(session) *session = NULL;
  assert_ok(tryst_embed(graph, L("streams=1"), &client));
  assert_ok(tryst_session_open(client, graph, NULL, TIMEOUT_MS, &session));

  assert_fails(run_without_feeds(session, "negated", false), TR_INVALID_ARGUMENT,
               "signature's input 'right' is not fed: ");
  assert_fails(run_without_feeds(session, "sum", true), TR_INVALID_ARGUMENT, "inputs 'left', 'right' are not fed: ");
  tr_status_t status = run_without_feeds(session, "private", false);
  assert_null(strstr(tr_status_message(status), "signature"));
  assert_fails(status, TR_INVALID_ARGUMENT, "'private'");
}

#define fixture_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      fixture_test(a_run_ends_when_its_input_comes_and_has_a_trace),
      fixture_test(timeouts_and_cancels_end_a_blocked_step),
      fixture_test(each_callback_comes_once_unless_its_run_is_destroyed),
      fixture_test(options_isolate_a_session_or_make_its_placement_strict),
      fixture_test(wrong_feeds_and_a_dead_master_are_errors),
      cmocka_unit_test(an_unfed_input_is_called_by_its_name_in_the_signature),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

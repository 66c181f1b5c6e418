// A SavedModel through the library. tests/tf/test_model_export.py has TensorFlow load the exports.
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/export.h"
#include "api/job.h"
#include "graph/model/restore.h"
#include "io/checkpoint/bundle.h"
#include "proto/model.pb-c.h"
#include "proto/text_format.h"
#include "tests/io/files/scratch.h"
#include "tests/support/graphs.h"

#define L TRYST_LIST

enum { TIMEOUT_MS = 60000 };

static const char model_graph[] =
    "v = VarHandleOp() dtype=int32 shape=(1500000) shared_name='v' @/job:ps\n"
    "read = ReadVariableOp(v) dtype=int32 @/job:ps\n"
    "zero = Const() value=int32:0\n"
    "sum = Sum(read, zero)\n"
    "doubled = AssignAddVariableOp(v, read) dtype=int32\n"
    "prefix = Placeholder() dtype=string\n"
    "names = Const() value=string:['v']\n"
    "slices = Const() value=string:['']\n"
    "saved = RestoreV2(prefix, names, slices) dtypes=[int32]\n"
    "restore = AssignVariableOp(v, saved) dtype=int32\n"
    "save = SaveV2(prefix, names, slices, read) dtypes=[int32]\n";

// The variable is several pieces long, and its sum is 7.
static tryst_graph_t *load_new_model(void) {
  TR_AUTO_TENSOR value = {0};
  assert_ok(tr_tensor_create_zeros(NULL, TR_INT32, TR_SHAPE(1500000), &value));
  *(int32_t *)tr_tensor_element(&value, 0) = 3;
  *(int32_t *)tr_tensor_element(&value, value.count - 1) = 4;
  tr_bundle_item_t item = {tr_str("v"), tr_str(""), &value};
  assert_ok(tr_bundle_write(&(tr_files_t){0}, tr_str("model/variables/variables"), &item, 1));
  TR_AUTO_ARENA arena = {0};
  Tensorflow__SavedModel *model;
  const char *text =
      "meta_graphs { saver_def { filename_tensor_name: 'prefix' save_tensor_name: 'save' restore_op_name: 'restore' }}";
  assert_ok(tr_message_parse_text(&tensorflow__saved_model__descriptor, tr_str(text), &arena, &model));
  model->meta_graphs[0]->graph_def = test_graph_def(&arena, model_graph);
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(model, &bytes);
  test_write_file("model/saved_model.pb", tr_buf_str(&bytes));
  tryst_graph_t *graph;
  assert_ok(tryst_graph_load("model", NULL, &graph));
  return graph;
}

static void run_node(tryst_session_t *session, const char *node) {
  TR_AUTO(step) *step = NULL;
  assert_ok(tryst_step_prepare(session, NULL, NULL, L(node), NULL, TIMEOUT_MS, &step));
  assert_ok(tryst_step_run(step, NULL, TIMEOUT_MS, NULL));
}

// `init` is optional.
static void assert_sum(const char *path, const char *init, int expected) {
  TR_AUTO(graph) *graph = NULL;
  TR_AUTO(client) *client = NULL;
  TR_AUTO(session) *session = NULL;
  TR_AUTO(step) *step = NULL;
  assert_ok(tryst_graph_load(path, NULL, &graph));
  assert_ok(tryst_embed(graph, NULL, &client));
  assert_ok(tryst_session_open(client, graph, NULL, TIMEOUT_MS, &session));
  if (init) run_node(session, init);
  TR_AUTO(array) *sum = NULL;
  assert_ok(tryst_step_prepare(session, NULL, L("sum"), NULL, NULL, TIMEOUT_MS, &step));
  assert_ok(tryst_step_run(step, NULL, TIMEOUT_MS, &sum));
  assert_int_equal(*(int32_t *)tryst_array_elements(sum), expected);
}

static void a_session_exports_as_often_as_it_likes(TR_UNUSED void **state) {
  TR_AUTO(graph) *graph = load_new_model();
  TR_AUTO(client) *client = NULL;
  TR_AUTO(session) *session = NULL;
  assert_ok(tryst_embed(graph, NULL, &client));
  assert_ok(tryst_session_open(client, graph, NULL, TIMEOUT_MS, &session));
  run_node(session, "doubled");
  assert_ok(tryst_session_export(session, "first", TIMEOUT_MS));
  run_node(session, "doubled");
  assert_fails(tryst_session_export(session, "first", TIMEOUT_MS), TR_ALREADY_EXISTS, "holds a SavedModel");
  assert_ok(tryst_session_export(session, "second", TIMEOUT_MS));
  assert_sum("model", NULL, 7);
  assert_sum("first", NULL, 14);
  assert_sum("second", NULL, 28);
}

// The task has room for two versions of the variable, so the last update fails if it still holds the first.
static void a_failed_write_leaves_nothing_on_the_disk_or_the_task(TR_UNUSED void **state) {
  TR_AUTO(graph) *graph = load_new_model();
  TR_AUTO(client) *client = NULL;
  TR_AUTO(session) *session = NULL;
  assert_ok(tryst_embed(graph, L("memory-limit=16M"), &client));
  assert_ok(tryst_session_open(client, graph, NULL, TIMEOUT_MS, &session));
  struct rlimit before;
  assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
  signal(SIGXFSZ, SIG_IGN);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max}), 0);
  tr_status_t status = tryst_session_export(session, "out", TIMEOUT_MS);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
  assert_fails(status, TR_RESOURCE_EXHAUSTED, "cannot write");
  assert_int_equal(test_count_files("out*"), 0);
  run_node(session, "doubled");
  run_node(session, "doubled");
  assert_ok(tryst_session_export(session, "out", TIMEOUT_MS));
  assert_sum("out", NULL, 28);
}

static void a_job_exports(TR_UNUSED void **state) {
  TR_AUTO(graph) *graph = load_new_model();
  TR_AUTO(client) *client = NULL;
  TR_AUTO(job) *job = NULL;
  TR_AUTO(job) *ended = NULL;
  assert_ok(tryst_embed(graph, NULL, &client));
  assert_ok(tryst_job_submit(client, graph, NULL, NULL, L("step=doubled", "steps=3", "export=out"), TIMEOUT_MS, &job));
  assert_ok(tryst_job_wait(client, tryst_job_id(job), NULL, NULL, NULL, TIMEOUT_MS, &ended));
  assert_ok(tryst_job_error(ended));
  assert_sum("out", NULL, 56);
}

static void a_saved_graph_holds_the_values_but_a_loaded_one_needs_its_files(TR_UNUSED void **state) {
  TR_AUTO(graph) *graph = load_new_model();
  assert_ok(tryst_graph_save(graph, "graph.pb"));
  assert_int_equal(rename("model", "moved"), 0);
  assert_sum("graph.pb", "tryst_setup/restore", 7);
  TR_AUTO(client) *client = NULL;
  tryst_session_t *session;
  assert_ok(tryst_embed(graph, NULL, &client));
  assert_fails(tryst_session_open(client, graph, NULL, TIMEOUT_MS, &session), TR_FAILED_PRECONDITION,
               "saved_model.pb' has been removed since the model was loaded");
}

static tr_status_t prepare_transfers(const tryst_graph_t *graph) {
  TR_AUTO_TRANSFER *restore = NULL;
  TR_TRY(tr_graph_create_restore(graph, TR_TRANSFER_IN_PIECES, &restore));
  for (const tr_transfer_step_t *step = &(tr_transfer_step_t){0}; step;) TR_TRY(restore->next(restore, NULL, &step));
  return tr_graph_check_export(graph, "out");
}

static void any_allocation_may_fail(TR_UNUSED void **state) {
  TR_AUTO(graph) *graph = load_new_model();
  for (long count = 0;; count++) {
    test_fail_allocation_after(count);
    tr_status_t status = prepare_transfers(graph);
    bool has_failed = test_allocation_has_failed();
    test_fail_allocation_after(-1);
    if (!has_failed) {
      assert_ok(status);
      return;
    }
    if (status) assert_fails(status, TR_RESOURCE_EXHAUSTED, "");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      scratch_test(any_allocation_may_fail),
      scratch_test(a_session_exports_as_often_as_it_likes),
      scratch_test(a_failed_write_leaves_nothing_on_the_disk_or_the_task),
      scratch_test(a_job_exports),
      scratch_test(a_saved_graph_holds_the_values_but_a_loaded_one_needs_its_files),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

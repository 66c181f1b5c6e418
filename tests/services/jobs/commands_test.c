// `tryst submit`, `wait`, `jobs`, `cancel` and `delete`.
#include <jansson.h>
#include <stdlib.h>

#include "tests/services/jobs/rig.h"

#define COUNT GRAPH, "--init=init", "--step=tick", "--report=tick", "--fetch=total"
#define HANG(gate) COUNT, "--step=gated_tick", "--steps=9", "--feed=stop_at=6", test_format("--feed=gate=%s", gate)

static rig_t start_default_target(const char *const *flags) {
  rig_t rig = start_rig(flags);
  setenv("TRYST_TARGET", test_format("grpc://%s", rig.target), 1);
  return rig;
}

static const char *id_of(test_outcome_t outcome) {
  const char *id = test_format("%.12s", outcome.output);
  assert_prints(outcome, test_format("%s\n", id));
  return id;
}

static json_t *json_of(test_outcome_t outcome, int status) {
  assert_int_equal(outcome.status, status);
  json_t *json = json_loads(outcome.output, 0, NULL);
  if (!json) fail_msg("no JSON: %s", outcome.output);
  return json;
}

static const char *text_at(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

static void assert_contains(const char *text, const char *part) {
  if (!strstr(text, part)) fail_msg("no '%s' in: %s", part, text);
}

static void wait_prints_or_saves_the_results(TR_UNUSED void **state) {
  start_default_target(NULL);
  const char *path = test_scratch_path("many.npy");
  test_outcome_t outcome =
      test_run("submit", COUNT, "--steps=20", "--feed=stop_at=3", test_format("--fetch=many=%s", path));
  const char *id = id_of(outcome);
  assert_contains(outcome.errors, test_format("tryst wait %s --fetch many=%s", id, path));
  outcome = test_run("wait", id);
  assert_prints(outcome, "total = 60\nmany = [0, 1, 2]\n");
  assert_contains(outcome.errors, "step 20/20");
  assert_contains(outcome.errors, "in all  tick 20\n");
  assert_prints(test_run("wait", id, "--fetch=many"), "many = [0, 1, 2]\n");
  assert_prints(test_run("wait", id, test_format("--fetch=many=%s", path)), "total = 60\n");
  assert_prints(test_run("run", GRAPH, test_format("--feed=many=%s", path), "--fetch=many"), "many = [0, 1, 2]\n");
  assert_prints(test_run("wait", id_of(test_run("submit", COUNT, "--steps=0"))), "total = 0\n");
}

static void every_command_speaks_json(TR_UNUSED void **state) {
  start_default_target(NULL);
  assert_prints(test_run("jobs", "--json"), "[]\n");
  json_auto_t *first = json_of(test_run("submit", GRAPH, "--feed=stop_at=200", "--fetch=many", "--json"), 0);
  assert_string_equal(text_at(first, "name"), "counter.pbtxt");
  json_auto_t *ended = json_of(test_run("wait", text_at(first, "id"), "--json"), 0);
  assert_string_equal(text_at(ended, "state"), "SUCCEEDED");
  assert_contains(text_at(json_array_get(json_object_get(ended, "result"), 0), "text"), "198, 199]");

  const char *second = id_of(test_run("submit", HANG(fresh_path("gate")), "--name=\"q\"\n\033[2J"));
  json_auto_t *cancelled = json_of(test_run("cancel", second, "--json"), 0);
  json_auto_t *awaited = json_of(test_run("wait", second, "--json"), 1);
  assert_true(json_equal(cancelled, awaited));
  json_auto_t *list = json_of(test_run("jobs", "--json"), 0);
  assert_int_equal(json_array_size(list), 2);
  assert_string_equal(text_at(json_array_get(list, 0), "name"), "\"q\"\n\033[2J");
  assert_contains(test_run("jobs").output, "\"q\"\\n\\x1b[2J");
  json_auto_t *deleted = json_of(test_run("delete", second, "--json"), 0);
  assert_string_equal(text_at(deleted, "state"), "CANCELLED");
  assert_mistake(test_run("jobs", "--id", second), second);
}

static void jobs_lists_across_pages_and_by_state(TR_UNUSED void **state) {
  rig_t rig = start_default_target(NULL);
  const char *running = id_of(test_run("submit", HANG(fresh_path("gate")), "--request-id=a"));
  assert_string_equal(id_of(test_run("submit", COUNT, "--request-id=a")), running);
  const char *last = NULL;
  for (int i = 0; i < 120; i++) last = submit(rig.target, "fetch: 'one'");
  json_auto_t *all = json_of(test_run("jobs", "--json"), 0);
  assert_int_equal(json_array_size(all), 121);
  assert_contains(test_run("jobs").errors, "there are older jobs");
  json_auto_t *newest = json_of(test_run("jobs", "--json", "--limit=1"), 0);
  assert_int_equal(json_array_size(newest), 1);
  assert_string_equal(text_at(json_array_get(newest, 0), "id"), last);
  EVENTUALLY(get(rig.target, running)->step == 5);
  assert_contains(test_run("jobs", "--state=running").output, "5/9");
  assert_prints(test_run("jobs", "--state=failed"), "");
}

static void wait_succeeds_only_if_the_job_does(TR_UNUSED void **state) {
  start_default_target(NULL);
  const char *id = id_of(test_run("submit", GRAPH, "--init=init", "--step=fault", "--feed=stop_at=1"));
  assert_mistake(test_run("wait", id), test_format("job %s has failed: step 1: ", id));
  assert_contains(test_run("cancel", id).errors, "had already failed");

  id = id_of(test_run("submit", HANG(fresh_path("gate"))));
  assert_mistake(test_run("wait", id, "--fetch=totl"), "was submitted to fetch only 'total'");
  test_outcome_t outcome = test_run("wait", id, "--timeout=0.2");
  assert_int_equal(outcome.status, 1);
  assert_contains(outcome.errors, "--timeout 0.2 has passed");
  assert_mistake(test_run("delete", id), "cancel it first");
  assert_prints(test_run("cancel", id), "");
  assert_mistake(test_run("wait", id), "was cancelled");
}

// `wait` has been in touch with the master once it has written something.
static test_process_t *start_waiting(const rig_t *rig, const char *id, const char *flag) {
  EVENTUALLY(get(rig->target, id)->step == 5);
  test_process_t *process = test_spawn("wait", id, flag);
  EVENTUALLY(strstr(test_process_errors(process), "step 5/9"));
  return process;
}

static void wait_outlasts_a_death_of_the_master(TR_UNUSED void **state) {
  const char *const *flags = FLAGS("--state-dir", fresh_path("state"));
  rig_t rig = start_default_target(flags);
  const char *gate = fresh_path("gate");
  const char *id =
      id_of(test_run("submit", HANG(gate), "--checkpoint", fresh_path("checkpoints"), "--checkpoint-every=4"));
  test_process_t *waiting = start_waiting(&rig, id, NULL);
  test_process_t *giving_up = start_waiting(&rig, id, "--reconnect-timeout=0.1");
  EVENTUALLY(*get(rig.target, id)->checkpoint);
  end_process(rig.master, SIGKILL);
  assert_contains(test_process_wait(giving_up).errors, "has not come back");
  touch(gate);
  start_master_of(&rig, flags);
  test_outcome_t outcome = test_process_wait(waiting);
  assert_prints(outcome, "total = 27\n");
  assert_contains(outcome.errors, "resumed from the checkpoint of step 4\n");

  waiting = start_waiting(&rig, id_of(test_run("submit", HANG(fresh_path("gate")))), NULL);
  end_process(rig.master, SIGTERM);
  start_master_of(&rig, NULL);
  assert_contains(test_process_wait(waiting).errors, "only with --state-dir");
}

static void mistakes_name_the_flag_or_the_target(TR_UNUSED void **state) {
  unsetenv("TRYST_TARGET");
  assert_mistake(test_run("jobs"), "TRYST_TARGET is not set");
  setenv("TRYST_TARGET", "nonsense", 1);
  assert_mistake(test_run("jobs"), "TRYST_TARGET=nonsense");
  const char *nobody = test_free_address();
  for (const char *const *command = FLAGS("wait", "cancel", "delete"); *command; command++)
    assert_mistake(test_run(*command, "1", "--target", nobody), nobody);
  assert_mistake(test_run("submit", COUNT, "--target", nobody), nobody);

  start_default_target(NULL);
  assert_mistake(test_run("submit", COUNT, "--step=tock"), "--step tock");
  assert_mistake(test_run("submit", COUNT, "--step=fault"), "'stop_at' needs a feed");
  assert_mistake(test_run("submit", COUNT, "--checkpoint-every=5"), "need --checkpoint DIR");
  assert_mistake(test_run("submit", COUNT, "--checkpoint=gs://bucket/a"), "only local files");
  assert_mistake(test_run("submit", COUNT, "--checkpoint", GRAPH), GRAPH);
  assert_mistake(test_run("jobs", "--state=done"), "--state");
  assert_mistake(test_run("wait", "x' OR 1=1 --"), "there is no job");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      job_test(wait_prints_or_saves_the_results),     job_test(every_command_speaks_json),
      job_test(jobs_lists_across_pages_and_by_state), job_test(wait_succeeds_only_if_the_job_does),
      job_test(wait_outlasts_a_death_of_the_master),  job_test(mistakes_name_the_flag_or_the_target),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tests/services/jobs/rig.h"

static const char *by_id(const char *id) { return test_format("id: '%s'", id); }

static const char *submit_hanging(const char *target, const char *more) {
  return submit(target, test_format("%s %s", gated(9, 3, fresh_path("gate")), more));
}

static void a_job_gives_its_results_and_a_bounded_history(TR_UNUSED void **state) {
  rig_t rig = start_rig(NULL);
  const char *id = submit(rig.target, test_format("name: 'first' fetch: 'list' output { key: 'list' value: 'many:0' } "
                                                  "feed { name: 'stop_at' tensor { dtype: DT_INT64 int64_val: 500 } }"
                                                  "init: 'init' step: 'tick' report: 'tick' steps: 1100"));
  const Tryst__V1__Job *job = await_end(rig.target, id);
  assert_int_equal(job->state, TR_JOB_STATE(SUCCEEDED));
  assert_string_equal(job->name, "first");
  assert_string_equal(job->result[0]->text, "int32[500]");
  assert_null(job->result[0]->tensor);
  assert_true(job->submit_time <= job->start_time && job->start_time <= job->end_time);
  const Tryst__V1__Report *report = job->report[0];
  assert_true(report->value == 1100);
  assert_int_equal(report->n_history_step, 1100 / 4);
  for (size_t i = 0; i < report->n_history_step; i++) {
    assert_int_equal(report->history_step[i], 4 * (i + 1));
    assert_true(report->history_value[i] == (double)report->history_step[i]);
  }
  job = call(rig.target, "Get", test_format("%s with_tensors: true", by_id(id)));
  assert_int_equal(job->result[0]->tensor->tensor_content.len, 500 * sizeof(int32_t));
  assert_int_equal(job->report[0]->n_history_step, 0);
  end_process(rig.master, SIGTERM);
}

static void jobs_have_variables_of_their_own_on_any_master(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  const char *target = cluster.addresses[TEST_PS_1];
  const char *held = submit_hanging(target, "");
  EVENTUALLY(get(target, held)->step == 2);
  const char *ids[] = {submit(target, counting(200)), submit(target, counting(300)),
                       submit(target, "init: 'init_twice' fetch: 'read'")};
  assert_total(await_end(target, ids[0]), 200);
  assert_total(await_end(target, ids[1]), 300);
  assert_failed(await_end(target, ids[2]), TR_FAILED_PRECONDITION, "count");
  end_process(cluster.tasks[TEST_PS_1], SIGTERM);
}

static void endless_steps_on_the_masters_own_task_leave_it_responsive(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS("--streams", "1"));
  const char *target = cluster.addresses[TEST_WORKER_0];
  const char *ids[2];
  for (int i = 0; i < 2; i++) ids[i] = submit(target, "step: 'two' steps: 1000000000000");
  EVENTUALLY(get(target, ids[0])->step > 1000 && get(target, ids[1])->step > 1000);
  assert_total(await_end(target, submit(target, counting(5))), 5);
  end_process(cluster.tasks[TEST_WORKER_0], SIGTERM);
}

static void jobs_queue_in_order_and_can_be_cancelled_and_deleted(TR_UNUSED void **state) {
  rig_t rig = start_rig(FLAGS("--max-jobs", "1"));
  const char *running = submit_hanging(rig.target, "");
  const char *dropped = submit(rig.target, counting(1));
  const char *last = submit(rig.target, counting(7));
  EVENTUALLY(get(rig.target, running)->step == 2);
  assert_int_equal(get(rig.target, last)->state, TR_JOB_STATE(QUEUED));
  Tryst__V1__Job *job;
  assert_fails(try_call(rig.target, "Delete", by_id(running), &job), TR_FAILED_PRECONDITION,
               "running: cancel it first");

  job = call(rig.target, "Cancel", by_id(dropped));
  assert_int_equal(job->state, TR_JOB_STATE(CANCELLED));
  assert_true(job->start_time == 0);
  call(rig.target, "Cancel", by_id(running));
  assert_int_equal(await_end(rig.target, running)->state, TR_JOB_STATE(CANCELLED));
  assert_total(await_end(rig.target, last), 7);
  assert_total(call(rig.target, "Cancel", by_id(last)), 7);

  call(rig.target, "Delete", by_id(last));
  for (const char *const *method = FLAGS("Get", "Cancel", "Delete", "Watch"); *method; method++)
    assert_fails(try_call(rig.target, *method, by_id(last), &job), TR_NOT_FOUND, last);
  end_process(rig.master, SIGTERM);
}

static void a_list_comes_in_pages_newest_first(TR_UNUSED void **state) {
  rig_t rig = start_rig(NULL);
  const char *ids[5];
  for (int i = 0; i < 5; i++) ids[i] = i == 1 ? submit_hanging(rig.target, "") : submit(rig.target, counting(1));
  const char *token = "";
  for (int left = 5; left;) {
    const Tryst__V1__ListJobsResponse *page =
        call(rig.target, "List", test_format("page_size: 2 page_token: '%s'", token));
    assert_int_equal(page->n_job, TR_MIN(left, 2));
    for (size_t i = 0; i < page->n_job; i++) assert_string_equal(page->job[i]->id, ids[--left]);
    token = page->next_page_token;
    assert_int_equal(*token != 0, left > 0);
    submit(rig.target, counting(1));  // A newer job does not shift the pages.
  }
  Tryst__V1__ListJobsResponse *page;
  EVENTUALLY((page = call(rig.target, "List", "state: RUNNING"))->n_job == 1 && page->job[0]->step == 2);
  assert_fails(try_call(rig.target, "List", "page_token: 'x'", &page), TR_INVALID_ARGUMENT, "page_token");
}

static void a_request_id_makes_one_job_until_that_is_deleted(TR_UNUSED void **state) {
  rig_t rig = start_rig(NULL);
  Tryst__V1__Job *jobs[3];
  assert_ok(try_submit(rig.target, counting(3), "a", &jobs[0]));
  await_end(rig.target, jobs[0]->id);
  assert_ok(try_submit(rig.target, counting(4), "a", &jobs[1]));
  assert_string_equal(jobs[1]->id, jobs[0]->id);
  assert_total(jobs[1], 3);
  call(rig.target, "Delete", by_id(jobs[0]->id));
  assert_ok(try_submit(rig.target, counting(4), "a", &jobs[2]));
  assert_total(await_end(rig.target, jobs[2]->id), 4);
}

static void a_job_that_cannot_run_is_refused_with_the_reason(TR_UNUSED void **state) {
  rig_t rig = start_rig(FLAGS("--max-request-size", "16K"));
  static const struct {
    const char *spec;
    tr_code_t code;
    const char *reason;
  } cases[] = {
      {"", TR_INVALID_ARGUMENT, "nothing to run"},
      {"step: 'tock'", TR_NOT_FOUND, "'tock'"},
      {"init: 'inti'", TR_NOT_FOUND, "init inti"},
      {"fetch: 'total:1'", TR_INVALID_ARGUMENT, "fetch total:1"},
      {"fetch: 'count'", TR_INVALID_ARGUMENT, "fetch count: its dtype is resource"},
      {"step: 'exotic'", TR_NOT_FOUND, "NoSuchOp"},
      {"step: 'tick'", TR_FAILED_PRECONDITION, "it needs an init node"},
      {"step: 'fault'", TR_INVALID_ARGUMENT, "the placeholder 'stop_at' needs a feed"},
      {"step: 'tick' report: 'found'", TR_INVALID_ARGUMENT, "report found: its dtype is string"},
      {"fetch: 'many' feed { name: 'stop_at' literal: '0.5' }", TR_INVALID_ARGUMENT, "feed stop_at"},
      {"fetch: 'many' feed { name: 'stop_at' literal: '[1]' }", TR_INVALID_ARGUMENT, "the graph wants []"},
      {"fetch: 'many' feed { name: 'stop_at' }", TR_INVALID_ARGUMENT, "neither a tensor nor a literal"},
      {"fetch: 'one' feed { name: 'nobody' literal: '1' }", TR_NOT_FOUND, "feed nobody"},
      {"fetch: 'one' steps: 5", TR_INVALID_ARGUMENT, "steps needs a step"},
      {"step: 'tick' steps: -2", TR_INVALID_ARGUMENT, "steps is negative"},
      {"step: 'tick' timeout_seconds: nan", TR_INVALID_ARGUMENT, "timeout_seconds"},
      {"step: 'tick' checkpoint { folder: 'here' }", TR_INVALID_ARGUMENT, "not an absolute path"},
      {"step: 'tick' config { device_filters: '/job:nobody' }", TR_INVALID_ARGUMENT, "filters"},
  };
  Tryst__V1__Job *job;
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++)
    assert_fails(try_submit(rig.target, cases[i].spec, "", &job), cases[i].code, cases[i].reason);
  assert_fails(try_call(rig.target, "Submit", "", &job), TR_INVALID_ARGUMENT, "no graph");
  assert_fails(try_call(rig.target, "Submit", "spec { fetch: 'x' graph_text: 'node {\\n nmae: 1 }' }", &job),
               TR_INVALID_ARGUMENT, "graph_text: ");
  assert_fails(try_submit(rig.target, test_format("fetch: 'one' name: '%2000s'", ""), "", &job), TR_INVALID_ARGUMENT,
               "longer than");
  assert_fails(try_submit(rig.target, test_format("name: '%20000s'", ""), "", &job), TR_RESOURCE_EXHAUSTED,
               "--max-request-size");
  assert_int_equal(((Tryst__V1__ListJobsResponse *)call(rig.target, "List", ""))->n_job, 0);
  end_process(rig.master, SIGTERM);
}

static void an_error_of_the_graph_fails_the_job_at_once(TR_UNUSED void **state) {
  rig_t rig = start_rig(NULL);
  const char *spec = test_format("%s feed { name: 'stop_at' literal: '4' }", counting(9));
  const Tryst__V1__Job *job = await_end(rig.target, submit(rig.target, test_format("%s step: 'fault'", spec)));
  assert_failed(job, TR_INVALID_ARGUMENT, "step 4: ");
  assert_int_equal(job->step, 3);
  assert_int_equal(job->restarts, 0);
  job = await_end(rig.target, submit(rig.target, test_format("%s report: 'many'", spec)));
  assert_failed(job, TR_INVALID_ARGUMENT, "report many: int32[4] is not one real number");
}

static void a_deadline_ends_a_job_that_runs_or_waits(TR_UNUSED void **state) {
  rig_t rig = start_rig(FLAGS("--max-jobs", "1"));
  assert_failed(await_end(rig.target, submit_hanging(rig.target, "timeout_seconds: 0.5")), TR_DEADLINE_EXCEEDED,
                "timeout of 0.5s has passed");
  submit_hanging(rig.target, "");
  assert_failed(await_end(rig.target, submit_hanging(rig.target, "timeout_seconds: 0.05")), TR_DEADLINE_EXCEEDED,
                "it was still queued");
  end_process(rig.master, SIGTERM);
}

static void a_reset_leaves_jobs_alone(TR_UNUSED void **state) {
  rig_t rig = start_rig(NULL);
  const char *id = submit(rig.target, counting(INT32_MAX));
  EVENTUALLY(get(rig.target, id)->step > 0);
  assert_ok(call_master(connect_client(rig.target), "Reset", &(Tensorflow__ResetRequest)TENSORFLOW__RESET_REQUEST__INIT,
                        TEST_TIMEOUT));
  int64_t step = get(rig.target, id)->step;
  const Tryst__V1__Job *job;
  EVENTUALLY((job = get(rig.target, id))->step > step + 1);
  assert_true(job->report[0]->value == (double)job->step);
  assert_int_equal(job->restarts, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      job_test(a_job_gives_its_results_and_a_bounded_history),
      job_test(jobs_have_variables_of_their_own_on_any_master),
      job_test(endless_steps_on_the_masters_own_task_leave_it_responsive),
      job_test(jobs_queue_in_order_and_can_be_cancelled_and_deleted),
      job_test(a_list_comes_in_pages_newest_first),
      job_test(a_request_id_makes_one_job_until_that_is_deleted),
      job_test(a_job_that_cannot_run_is_refused_with_the_reason),
      job_test(an_error_of_the_graph_fails_the_job_at_once),
      job_test(a_deadline_ends_a_job_that_runs_or_waits),
      job_test(a_reset_leaves_jobs_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

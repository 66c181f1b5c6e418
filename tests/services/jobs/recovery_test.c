// Checkpoints, and what becomes of jobs when processes die.
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/services/jobs/rig.h"

static const char *saving(const char *spec, const char *folder, int every) {
  return test_format("%s checkpoint { folder: '%s' every: %d keep: 2 }", spec, folder, every);
}

static const char *list_folder(const char *folder) {
  glob_t found = {0};
  glob(test_format("%s/*", folder), 0, NULL, &found);
  const char *names = "";
  for (size_t i = 0; i < found.gl_pathc; i++) names = test_format("%s%s ", names, strrchr(found.gl_pathv[i], '/') + 1);
  globfree(&found);
  return names;
}

static const char *files_of(int step) {
  const char *names = "";
  for (int i = 0; i < 3; i++) names = test_format("%sjob.ckpt-%d.data-%05d-of-00003 ", names, step, i);
  return test_format("%sjob.ckpt-%d.index", names, step);
}

static void assert_keeps(const char *folder, int older, int newer) {
  assert_string_equal(list_folder(folder), test_format("checkpoint %s %s job.lock ", files_of(older), files_of(newer)));
}

// Returns once the job has done 26 of its 45 steps. It cannot do the next one before the gate is open.
static const char *submit_and_hang(const rig_t *rig, const char *folder, const char *gate, const char *more) {
  const char *spec = test_format("%s %s", gated(45, 27, gate), more);
  const char *id = submit(rig->target, folder ? saving(spec, folder, 10) : spec);
  EVENTUALLY(get(rig->target, id)->step == 26);
  if (folder) EVENTUALLY(strstr(get(rig->target, id)->checkpoint, "/job.ckpt-20"));
  return id;
}

static void assert_resumed(const Tryst__V1__Job *job, int from) {
  assert_total(job, 45);
  assert_int_equal(job->resumed_step, from);
  assert_in_range(job->restarts, 1, 5);
  assert_string_equal(job->error, "");
  assert_int_equal(job->report[0]->n_history_step, 45);
  for (int i = 0; i < 45; i++) assert_true(job->report[0]->history_value[i] == i + 1);
}

static void a_job_resumes_when_any_task_comes_back(TR_UNUSED void **state) {
  rig_t rig = start_rig(NULL);
  for (int task = 0; task < TEST_TASK_COUNT; task++) {
    const char *gate = fresh_path("gate");
    const char *folder = task == TEST_WORKER_0 ? NULL : fresh_path("checkpoints");
    const char *id = submit_and_hang(&rig, folder, gate, "");
    end_process(rig.cluster.tasks[task], SIGKILL);
    touch(gate);
    test_cluster_start_task(&rig.cluster, task, NULL);
    assert_resumed(await_end(rig.target, id), folder ? 20 : 0);
    if (folder) assert_keeps(folder, 40, 45);
  }
  end_process(rig.master, SIGTERM);
}

static void retries_run_out_if_a_task_stays_away(TR_UNUSED void **state) {
  rig_t rig = start_rig(FLAGS("--connect-timeout", "50ms"));
  end_process(rig.cluster.tasks[TEST_PS_1], SIGKILL);
  const Tryst__V1__Job *job = await_end(rig.target, submit(rig.target, test_format("%s retries: 2", counting(5))));
  assert_failed(job, TR_UNAVAILABLE, "no retries are left");
  assert_int_equal(job->restarts, 2);

  const char *id = submit(rig.target, test_format("%s retries: 1000", counting(5)));
  EVENTUALLY((job = get(rig.target, id))->restarts);
  assert_int_equal(job->state, TR_JOB_STATE(RUNNING));
  assert_non_null(strstr(job->error, "cannot reach"));
  end_process(rig.master, SIGTERM);
}

static void jobs_survive_the_master(TR_UNUSED void **state) {
  const char *const *flags = FLAGS("--state-dir", fresh_path("state"), "--max-jobs", "1");
  rig_t rig = start_rig(flags);
  const int signals[] = {SIGKILL, SIGTERM};
  for (size_t i = 0; i < TR_COUNT_OF(signals); i++) {
    const char *ended = submit(rig.target, counting(2));
    const char *gate = fresh_path("gate");
    const char *running =
        submit_and_hang(&rig, fresh_path("checkpoints"), gate, signals[i] == SIGTERM ? "retries: 0" : "");
    const char *cancelled = submit(rig.target, counting(3));
    call(rig.target, "Cancel", test_format("id: '%s'", cancelled));
    Tryst__V1__Job *queued;
    assert_ok(try_submit(rig.target, counting(4), gate, &queued));
    end_process(rig.master, signals[i]);
    touch(gate);
    start_master_of(&rig, flags);

    assert_total(get(rig.target, ended), 2);
    assert_resumed(await_end(rig.target, running), 20);
    assert_int_equal(get(rig.target, cancelled)->state, TR_JOB_STATE(CANCELLED));
    assert_total(await_end(rig.target, queued->id), 4);
    Tryst__V1__Job *again;
    assert_ok(try_submit(rig.target, counting(4), gate, &again));
    assert_string_equal(again->id, queued->id);
  }
}

static void a_death_of_the_master_uses_up_a_retry(TR_UNUSED void **state) {
  const char *const *flags = FLAGS("--state-dir", fresh_path("state"));
  rig_t rig = start_rig(flags);
  const char *id = submit_and_hang(&rig, NULL, fresh_path("gate"), "retries: 0");
  end_process(rig.master, SIGKILL);
  start_master_of(&rig, flags);
  assert_failed(get(rig.target, id), TR_UNAVAILABLE, "no retries are left: the master died");
}

static void a_dead_masters_session_makes_room_for_the_retry(TR_UNUSED void **state) {
  const char *const *flags = FLAGS("--state-dir", fresh_path("state"));
  rig_t rig = {test_cluster_start(FLAGS("--memory-limit", "10M")), .target = test_free_address()};
  start_master_of(&rig, flags);
  const char *gate = fresh_path("gate");
  const char *id = submit_and_hang(&rig, NULL, gate, "init: 'fill_ballast'");
  end_process(rig.master, SIGKILL);
  touch(gate);
  start_master_of(&rig, flags);
  assert_resumed(await_end(rig.target, id), 0);
}

// With a checkpoint after every step, the master is nearly always in the middle of one.
static void the_count_is_exact_whenever_the_master_dies(TR_UNUSED void **state) {
  const char *const *flags = FLAGS("--state-dir", fresh_path("state"));
  rig_t rig = start_rig(flags);
  const char *folder = fresh_path("checkpoints");
  const char *id = submit(rig.target, saving(counting(80), folder, 1));
  uint64_t seed = 1;
  for (int64_t step = 2; step < 80; step += 8) {
    const Tryst__V1__Job *job;
    EVENTUALLY(tr_job_has_ended(job = get(rig.target, id)) || job->step >= TR_MAX(step, job->resumed_step + 2));
    usleep(test_random(&seed, 3000));
    end_process(rig.master, SIGKILL);
    start_master_of(&rig, flags);
  }
  assert_total(await_end(rig.target, id), 80);
  assert_keeps(folder, 79, 80);
}

static void a_new_job_goes_on_from_the_checkpoint_in_its_folder(TR_UNUSED void **state) {
  rig_t rig = start_rig(NULL);
  const char *folder = fresh_path("check[points]*");
  assert_total(await_end(rig.target, submit(rig.target, saving(counting(25), folder, 10))), 25);
  const char *const leftovers[] = {"job.ckpt-30.data-00000-of-00001", "job.ckpt-30.index.draft-1",
                                   "job.ckpt-25.part-0.index"};
  for (size_t i = 0; i < TR_COUNT_OF(leftovers); i++) touch(test_format("%s/%s", folder, leftovers[i]));
  touch(test_format("%s/job.ckpt-20.notes", folder));

  const Tryst__V1__Job *job = await_end(rig.target, submit(rig.target, saving(counting(28), folder, 10)));
  assert_total(job, 28);
  assert_int_equal(job->resumed_step, 25);
  assert_string_equal(strrchr(job->checkpoint, '/'), "/job.ckpt-28");
  for (size_t i = 0; i < TR_COUNT_OF(leftovers); i++) assert_false(exists(folder, leftovers[i]));
  assert_false(exists(folder, "job.ckpt-20.index"));
  assert_true(exists(folder, "job.ckpt-20.notes"));
  assert_total(await_end(rig.target, submit(rig.target, saving(counting(28), folder, 10))), 28);

  assert_int_equal(unlink(test_format("%s/job.ckpt-28.data-00002-of-00003", folder)), 0);
  Tryst__V1__Job *refused;
  assert_fails(try_submit(rig.target, saving(counting(30), folder, 10), "", &refused), TR_NOT_FOUND,
               "job.ckpt-28.data");
}

static void a_folder_that_does_not_suit_the_job_is_refused(TR_UNUSED void **state) {
  const char *allowed = fresh_path("allowed");
  assert_int_equal(mkdir(allowed, 0700), 0);
  rig_t rig = start_rig(FLAGS("--allow-path", allowed));
  Tryst__V1__Job *job;
  const char *outside = fresh_path("outside");
  assert_fails(try_submit(rig.target, saving(counting(5), outside, 1), "", &job), TR_PERMISSION_DENIED, outside);
  assert_false(exists(outside, "."));

  const char *folder = test_format("%s/a/b", allowed);
  const char *id = submit_and_hang(&rig, folder, fresh_path("gate"), "");
  assert_fails(try_submit(rig.target, saving(counting(50), test_format("%s/../b/", folder), 1), "", &job),
               TR_FAILED_PRECONDITION, id);
  const char *other_master = rig.cluster.addresses[TEST_WORKER_0];
  const char *taker = test_format("step: 'tick' steps: 50 retries: 0 checkpoint { folder: '%s' resume: true }", folder);
  assert_failed(await_end(other_master, submit(other_master, taker)), TR_ABORTED, "another job is using");
  call(rig.target, "Cancel", test_format("id: '%s'", id));
  assert_fails(try_submit(rig.target, saving(counting(5), folder, 1), "", &job), TR_FAILED_PRECONDITION, "step 20");
  const char *other_graph = saving("graph { node { name: 'x' op: 'NoOp' } } step: 'x' steps: 99", folder, 1);
  assert_fails(try_call(rig.target, "Submit", test_format("spec { %s }", other_graph), &job), TR_FAILED_PRECONDITION,
               "it has ballast: float[1500000] where the graph has no more");

  touch(test_format("%s/checkpoint", allowed));
  assert_fails(try_submit(rig.target, saving(counting(5), allowed, 1), "", &job), TR_FAILED_PRECONDITION,
               "not written by a job");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      job_test(a_job_resumes_when_any_task_comes_back),
      job_test(retries_run_out_if_a_task_stays_away),
      job_test(jobs_survive_the_master),
      job_test(a_death_of_the_master_uses_up_a_retry),
      job_test(a_dead_masters_session_makes_room_for_the_retry),
      job_test(the_count_is_exact_whenever_the_master_dies),
      job_test(a_new_job_goes_on_from_the_checkpoint_in_its_folder),
      job_test(a_folder_that_does_not_suit_the_job_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// The database in a master's state folder.
#include "services/jobs/store.h"

#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/services/jobs/rig.h"

// Returns the folder.
static const char *make_database(const char *statements) {
  const char *folder = fresh_path("state");
  assert_int_equal(mkdir(folder, 0700), 0);
  sqlite3 *database;
  assert_int_equal(sqlite3_open(test_format("%s/jobs.db", folder), &database), SQLITE_OK);
  assert_int_equal(sqlite3_exec(database, statements, NULL, NULL, NULL), SQLITE_OK);
  sqlite3_close(database);
  return folder;
}

static test_outcome_t try_master(const char *folder) {
  return test_run("master", "--cluster", test_cluster_plan().spec, "--listen", "127.0.0.1:0", "--state-dir", folder);
}

static void a_database_of_version_1_is_taken_up(TR_UNUSED void **state) {
  rig_t rig = start_rig(FLAGS("--state-dir", make_database(read_text("tests/services/jobs/version_1.sql"))));
  const Tryst__V1__ListJobsResponse *list = call(rig.target, "List", "");
  assert_int_equal(list->n_job, 4);
  const Tryst__V1__Job *job =
      call(rig.target, "Get", test_format("id: '%s' with_tensors: true with_history: true", list->job[3]->id));
  assert_string_equal(job->name, "succeeded");
  assert_int_equal(job->report[0]->n_history_value, 3);
  assert_memory_equal(job->result[0]->tensor->tensor_content.data, ((float[]){1.5F, 2.5F}), 2 * sizeof(float));
  assert_int_equal(list->job[2]->state, TR_JOB_STATE(CANCELLED));
  for (int i = 0; i < 2; i++) {
    job = await_end(rig.target, list->job[i]->id);
    assert_string_equal(job->name, i ? "running" : "queued");
    assert_int_equal(job->restarts, i);
    assert_string_equal(job->result[0]->text, "[1.5, 2.5]");
  }
  job = call(rig.target, "Submit", "request_id: 'once'");
  assert_string_equal(job->name, "succeeded");
}

static void a_database_that_this_release_cannot_read_is_refused(TR_UNUSED void **state) {
  const char *newer = test_format("%s PRAGMA user_version = 1000", read_text("tests/services/jobs/version_1.sql"));
  assert_mistake(try_master(make_database(newer)), "is from a newer release of Tryst: its schema has version 1000");
  assert_mistake(try_master(make_database("CREATE TABLE jobs (title)")), "is the database of another program");
  test_write_file("jobs.db", "This is a text, and long enough to pass for a header.", 50);
  assert_mistake(try_master(test_scratch_path(".")), "jobs.db': file is not a database");
  assert_mistake(try_master(test_scratch_path("jobs.db")), "--state-dir: ");
  assert_mistake(try_master(""), "--state-dir");
}

static void a_folder_serves_one_master_at_a_time(TR_UNUSED void **state) {
  const char *folder = fresh_path("state");
  rig_t rig = {test_cluster_plan(), .target = test_free_address()};
  start_master_of(&rig, FLAGS("--state-dir", folder));
  assert_mistake(try_master(folder), test_format("another master is using '%s'", folder));
  end_process(rig.master, SIGKILL);
  start_master_of(&rig, FLAGS("--state-dir", folder));
}

static void limit_file_size(const test_process_t *process, rlim_t size) {
  assert_int_equal(prlimit(test_process_id(process), RLIMIT_FSIZE, &(struct rlimit){size, RLIM_INFINITY}, NULL), 0);
}

static void a_master_goes_on_while_its_disk_takes_no_more(TR_UNUSED void **state) {
  rig_t rig = start_rig(FLAGS("--state-dir", fresh_path("state"), "--max-jobs", "1"));
  const char *running = submit(rig.target, gated(9, 2, fresh_path("gate")));
  const char *queued = submit(rig.target, counting(3));
  EVENTUALLY(get(rig.target, running)->step == 1);
  limit_file_size(rig.master, 4096);
  Tryst__V1__Job *job;
  assert_fails(try_submit(rig.target, counting(1), "", &job), TR_INTERNAL, "jobs.db");
  assert_fails(try_call(rig.target, "Cancel", test_format("id: '%s'", running), &job), TR_INTERNAL, "has stopped");
  assert_int_equal(get(rig.target, running)->state, TR_JOB_STATE(CANCELLED));
  assert_failed(await_end(rig.target, queued), TR_INTERNAL, "the results: ");

  limit_file_size(rig.master, RLIM_INFINITY);
  assert_total(await_end(rig.target, submit(rig.target, counting(4))), 4);
  call(rig.target, "Delete", test_format("id: '%s'", running));
  assert_int_equal(((Tryst__V1__ListJobsResponse *)call(rig.target, "List", ""))->n_job, 2);
  end_process(rig.master, SIGTERM);
}

static void without_a_folder_no_ended_job_is_forgotten(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(FLAGS("--streams", "1"));
  const char *target = cluster.addresses[TEST_WORKER_0];
  connect_client(target);  // Or gRPC would start and stop for each call.
  const char *early = submit(target, counting(1));
  await_end(target, early);
  const Tryst__V1__Job *last = NULL;
  for (int i = 0; i < 1010; i++)
    last = call(target, "Submit", "spec { graph { node { name: 'x' op: 'NoOp' } } step: 'x' }");
  await_end(target, last->id);
  assert_total(get(target, early), 1);
  const Tryst__V1__ListJobsResponse *list = call(target, "List", "page_size: 5000");
  assert_int_equal(list->n_job, 1000);
}

// An attempt stores its progress without the queue's mutex, so that can arrive after a cancellation.
static void late_progress_does_not_undo_the_end_of_a_job(TR_UNUSED void **state) {
  tr_job_store_t *store;
  assert_ok(tr_job_store_open(NULL, 1 << 20, &store));
  Tryst__V1__Job job = TRYST__V1__JOB__INIT;
  job.id = "a";
  job.state = TR_JOB_STATE(RUNNING);
  assert_ok(tr_job_store_add(store, &job, "", &(Tryst__V1__JobSpec)TRYST__V1__JOB_SPEC__INIT));
  job.state = TR_JOB_STATE(CANCELLED);
  assert_ok(tr_job_store_update(store, &job, NULL));
  job.state = TR_JOB_STATE(RUNNING);
  assert_ok(tr_job_store_update(store, &job, NULL));
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Job *stored = NULL;
  assert_ok(tr_job_store_read(store, "a", &arena, &stored));
  assert_int_equal(stored->state, TR_JOB_STATE(CANCELLED));
  tr_job_store_close(store);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      job_test(a_database_of_version_1_is_taken_up),
      job_test(a_database_that_this_release_cannot_read_is_refused),
      job_test(a_folder_serves_one_master_at_a_time),
      job_test(a_master_goes_on_while_its_disk_takes_no_more),
      job_test(without_a_folder_no_ended_job_is_forgotten),
      job_test(late_progress_does_not_undo_the_end_of_a_job),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

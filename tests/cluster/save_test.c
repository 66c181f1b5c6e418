// A task that dies while it saves.
#include <glob.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/cluster/faults.h"

// `save` writes the counter as two tensors, directly or by way of a merge. `restored` is their sum.
static const char *saving_graph(const char *folder, bool merges) {
  return test_format(
      "prefix = Const() value=string:'%s/model' @/job:ps/task:0\n"
      "part = Const() value=string:['%s/%s'] @/job:ps/task:0\n"
      "names = Const() value=string:['a','b'] @/job:ps/task:0\n"
      "slices = Const() value=string(2) @/job:ps/task:0\n"
      "write = SaveV2(part, names, slices, bump, bump) dtypes=[int32,int32] @/job:ps/task:0\n"
      "save = %s @/job:ps/task:0\n"
      "read = RestoreV2(prefix, names, slices) dtypes=[int32,int32] @/job:ps/task:0\n"
      "restored = AddV2(read, read:1) @/job:ps/task:0\n",
      folder, folder, merges ? "part" : "model", merges ? "MergeV2Checkpoints(part, prefix, ^write)" : "NoOp(^write)");
}

static void await_changes(int watcher, int count) {
  while (count > 0) {
    assert_int_equal(poll(&(struct pollfd){watcher, POLLIN, 0}, 1, TEST_TIMEOUT / TR_MILLISECOND), 1);
    _Alignas(struct inotify_event) char events[4096];
    ssize_t size = read(watcher, events, sizeof events);
    for (ssize_t at = 0; at < size; count--)
      at += (ssize_t)sizeof(struct inotify_event) + ((struct inotify_event *)(events + at))->len;
  }
}

// The task is killed after the first change to the folder, then after the second, and so on through a whole save.
static void kill_at_each_change(const char *name, bool merges, int change_count) {
  const char *folder = test_scratch_path(name);
  assert_int_equal(mkdir(folder, S_IRWXU), 0);
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  client_t *client = open_client(start_master(&cluster, NULL, NULL), saving_graph(folder, merges));
  for (int changes = 1; changes <= change_count; changes++) {
    run_step(client, "init");
    run_step(client, "^save");
    glob_t found;  // That save has cleared away what the last death left.
    assert_int_equal(glob(test_format("%s/*", folder), 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 2);
    globfree(&found);
    int watcher = inotify_init1(IN_CLOEXEC);
    assert_true(inotify_add_watch(watcher, folder, IN_CREATE | IN_MOVED_TO | IN_DELETE) >= 0);
    start_step(client, "^save");
    await_changes(watcher, changes);
    test_process_signal(cluster.tasks[TEST_PS_0], SIGKILL);
    close(watcher);
    test_process_wait(cluster.tasks[TEST_PS_0]);
    tr_status_t status = finish_step(client);
    bool is_saved = !status;
    if (status) assert_fails(status, TR_UNAVAILABLE, PS_0);

    test_cluster_start_task(&cluster, TEST_PS_0, NULL);
    assert_ok(try_open(client, saving_graph(folder, merges)));
    int32_t sum = run_step(client, "restored");
    assert_true(sum == 3 + 3 || (sum == 2 + 2 && !is_saved));
  }
}

static void a_task_that_dies_while_it_saves_leaves_the_old_checkpoint_or_the_new(TR_UNUSED void **state) {
  kill_at_each_change("direct", false, 13);
}

static void so_does_one_that_dies_while_it_merges(TR_UNUSED void **state) { kill_at_each_change("merged", true, 22); }

int main(void) {
  const struct CMUnitTest tests[] = {
      fault_test(a_task_that_dies_while_it_saves_leaves_the_old_checkpoint_or_the_new),
      fault_test(so_does_one_that_dies_while_it_merges),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

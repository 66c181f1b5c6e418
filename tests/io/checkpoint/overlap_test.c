// Writes to one path that overlap.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/checkpoint/bundle.h"
#include "io/files/lock.h"
#include "tests/io/files/scratch.h"

#define PART_0 "model_temp/part-00000-of-00002"
#define PART_1 "model_temp/part-00001-of-00002"

static const tr_files_t files = {0};
static void (*at_next_sync)(void);
static bool has_locks = true;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): these stand in for the C library's.
int fdatasync(TR_UNUSED int descriptor) {
  void (*hook)(void) = at_next_sync;
  if (!hook) return 0;
  at_next_sync = NULL;
  hook();
  return 0;
}

int fsync(TR_UNUSED int descriptor) { return 0; }

int flock(int descriptor, int operation) {
  errno = ENOSYS;
  return has_locks ? (int)syscall(SYS_flock, descriptor, operation) : -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static tr_status_t save_as(const tr_files_t *step, const char *prefix, const char *name, int32_t value) {
  tr_tensor_t tensor = tr_tensor_scalar(TR_INT32, &value);
  return tr_bundle_write(step, tr_str(prefix), &(tr_bundle_item_t){.name = tr_str(name), .tensor = &tensor}, 1);
}

static tr_status_t merge_as(const tr_files_t *step, const char *first, const char *second, unsigned flags) {
  TR_AUTO_TENSOR prefixes = {0};
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(2), &prefixes));
  TR_TRY(tr_tensor_set_string(&prefixes, 0, tr_str(first)));
  TR_TRY(tr_tensor_set_string(&prefixes, 1, tr_str(second)));
  return tr_bundle_merge(step, &prefixes, tr_str("model"), flags);
}

static int32_t restored(const char *prefix, const char *name) {
  tr_bundle_reader_t *reader;
  assert_ok(tr_bundle_open(&files, tr_str(prefix), &reader));
  TR_AUTO_TENSOR tensor = {0};
  assert_ok(tr_bundle_read(reader, tr_str(name), tr_str(""), TR_INT32, &tensor));
  tr_bundle_close(reader);
  return (int32_t)tr_tensor_int(&tensor, 0);
}

// Writers 1 and 2 save directly, and the others by way of a merge. Each saves its number as "a".
static void *write_once(void *number) {
  int32_t value = *(int32_t *)number;
  char parts[2][3] = {{'a', (char)('0' + value)}, {'b', (char)('0' + value)}};
  tr_status_t status = save_as(&files, value <= 2 ? "model" : parts[0], "a", value);
  if (!status && value > 2) status = save_as(&files, parts[1], "b", value);
  if (!status && value > 2) status = merge_as(&files, parts[0], parts[1], 0);
  return status;
}

static void overlap(int rounds) {
  int32_t numbers[] = {1, 2, 3, 4};
  for (int round = 0; round < rounds; round++) {
    assert_ok(save_as(&files, "model", "a", 0));
    pid_t children[2];
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++) {
      if ((children[i] = fork()) == 0) _exit(write_once(&numbers[2 * i]) != NULL);
    }
    for (size_t i = 0; i < 2; i++)
      assert_int_equal(pthread_create(&threads[i], NULL, write_once, &numbers[2 * i + 1]), 0);
    for (size_t i = 0; i < 2; i++) {
      void *status;
      int exit_status;
      pthread_join(threads[i], &status);
      waitpid(children[i], &exit_status, 0);
      assert_ok(status);
      assert_int_equal(exit_status, 0);
    }
    int32_t winner = restored("model", "a");
    assert_in_range(winner, 1, 4);
    if (winner > 2) assert_int_equal(restored("model", "b"), winner);
    assert_int_equal(test_count_files("*"), winner > 2 ? 3 : 2);
  }
}

static void threads_and_processes_leave_one_whole_checkpoint(TR_UNUSED void **state) { overlap(100); }

static void so_they_do_on_a_file_system_without_locks(TR_UNUSED void **state) {
  has_locks = false;
  test_write_file("model.index.draft-lock", tr_str(""));
  assert_int_equal(utimensat(AT_FDCWD, "model.index.draft-lock", (struct timespec[2]){0}, 0), 0);
  overlap(50);
  has_locks = true;
}

static tr_cancel_t deadline;

static void pass_deadline(void) { tr_cancel_fire(&deadline, tr_error(TR_DEADLINE_EXCEEDED, "late")); }

static void *pass_deadline_once_the_data_is_written(TR_UNUSED void *context) {
  for (struct stat info = {0}; !info.st_size; usleep(1000)) stat("written", &info);
  usleep(10000);  // The result is the same if the save has not begun to wait by then.
  pass_deadline();
  return NULL;
}

static void note_that_the_data_is_written(void) { test_write_file("written", tr_str("yes")); }

static void a_save_waits_for_the_lock_until_its_deadline(TR_UNUSED void **state) {
  assert_ok(save_as(&files, "model", "a", 1));
  TR_AUTO_LOCK_SET lock = {0};
  assert_ok(tr_lock_path(&files, &(tr_path_t){"model.index"}, &lock));
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, pass_deadline_once_the_data_is_written, NULL), 0);
  at_next_sync = note_that_the_data_is_written;
  tr_status_t status = save_as(&(tr_files_t){.cancel = &deadline}, "model", "a", 2);
  pthread_join(thread, NULL);
  tr_cancel_deinit(&deadline);
  assert_fails(status, TR_DEADLINE_EXCEEDED, "late");
  assert_int_equal(restored("model", "a"), 1);
  assert_int_equal(test_count_files("model*"), 3);
}

// Files get their times from the coarse clock.
static void await_next_tick(void) {
  for (int64_t now = tr_wall_time(); tr_read_clock(CLOCK_REALTIME_COARSE) <= now;) usleep(1000);
}

static void retry_save(void) {
  await_next_tick();
  assert_ok(save_as(&files, "model", "a", 2));
}

static void retry_write(void) {
  await_next_tick();
  assert_ok(tr_file_write_all(&files, &(tr_path_t){"file"}, tr_str("2")));
}

// The first write never learns that it was abandoned, as in a task that was frozen.
static void an_abandoned_write_does_not_replace_its_retry(TR_UNUSED void **state) {
  if (setxattr(".", "user.test", "", 0, 0)) skip();
  assert_ok(save_as(&files, "model", "a", 0));
  at_next_sync = retry_save;
  assert_ok(save_as(&files, "model", "a", 1));
  assert_int_equal(restored("model", "a"), 2);

  at_next_sync = retry_write;
  assert_ok(tr_file_write_all(&files, &(tr_path_t){"file"}, tr_str("1")));
  char text[4] = "";
  test_read_file("file", text, sizeof text);
  assert_string_equal(text, "2");
  assert_int_equal(test_count_files("*"), 3);
}

static void a_file_from_the_future_is_replaced_all_the_same(TR_UNUSED void **state) {
  TR_AUTO_TEMP_FILE temp = {0};
  assert_ok(tr_temp_file_create(&files, &(tr_path_t){"model.index"}, &temp));
  tr_temp_file_set_start(&temp, TR_NEVER);
  assert_ok(tr_temp_file_publish(&files, &temp));
  assert_ok(save_as(&files, "model", "a", 1));
  assert_int_equal(restored("model", "a"), 1);
}

static void the_shards_of_two_saves_are_not_mixed(TR_UNUSED void **state) {
  const tr_files_t steps[] = {{.step_id = 1}, {.step_id = 2}, {.step_id = 3}};
  assert_ok(save_as(&files, "model", "a", 0));
  assert_ok(save_as(&steps[0], PART_0, "a", 1));
  assert_ok(save_as(&steps[0], PART_1, "b", 1));
  assert_ok(save_as(&steps[1], PART_0, "a", 2));
  assert_fails(merge_as(&steps[0], PART_0, PART_1, 0), TR_ABORTED, PART_0 "' was written by another save");
  assert_fails(merge_as(&steps[2], PART_0, PART_1, TR_MERGE_FOLLOWS_SAVES), TR_ABORTED, "another save to 'model'");
  assert_int_equal(restored("model", "a"), 0);
  assert_ok(save_as(&steps[1], PART_1, "b", 2));
  assert_ok(merge_as(&steps[1], PART_0, PART_1, TR_MERGE_FOLLOWS_SAVES));
  assert_int_equal(restored("model", "a") + restored("model", "b"), 2 + 2);

  // An eager program runs each op as a step of its own.
  assert_ok(save_as(&steps[0], PART_0, "a", 3));
  assert_ok(save_as(&steps[1], PART_1, "b", 3));
  assert_ok(merge_as(&steps[2], PART_0, PART_1, 0));
  assert_int_equal(restored("model", "a") + restored("model", "b"), 3 + 3);
}

static void a_checkpoint_can_be_merged_into_itself(TR_UNUSED void **state) {
  assert_ok(save_as(&files, "model", "a", 1));
  assert_ok(save_as(&files, "more", "b", 2));
  assert_ok(merge_as(&files, "more", "./model", 0));
  assert_int_equal(restored("model", "a"), 1);
  assert_int_equal(restored("model", "b"), 2);
  assert_int_equal(test_count_files("*"), 3);
}

enum { MANY_PARTS = 100 };

static bool is_locked(const char *path) {
  int descriptor = open(path, O_RDONLY);
  bool is_refused = flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
  close(descriptor);
  return is_refused;
}

static bool was_last_part_locked;

static void look_at_last_part(void) { was_last_part_locked = is_locked("part99.index.draft-lock"); }

static struct rlimit leave_descriptors(int count) {
  struct rlimit former;
  assert_int_equal(getrlimit(RLIMIT_NOFILE, &former), 0);
  int next = open(".", O_RDONLY);
  close(next);
  assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)(next + count), former.rlim_max}), 0);
  return former;
}

static void a_merge_may_have_more_parts_than_descriptors(TR_UNUSED void **state) {
  TR_AUTO_TENSOR prefixes = {0};
  assert_ok(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(MANY_PARTS), &prefixes));
  for (int i = 0; i < MANY_PARTS; i++) {
    char name[16];
    snprintf(name, sizeof name, "part%d", i);
    assert_ok(save_as(&files, name, name, i));
    assert_ok(tr_tensor_set_string(&prefixes, i, tr_str(name)));
  }
  at_next_sync = look_at_last_part;
  struct rlimit former = leave_descriptors(20);
  tr_status_t status = tr_bundle_merge(&files, &prefixes, tr_str("model"), 0);
  setrlimit(RLIMIT_NOFILE, &former);
  assert_ok(status);
  assert_true(was_last_part_locked);
  assert_int_equal(restored("model", "part99"), 99);
  assert_int_equal(test_count_files("*"), MANY_PARTS + 1);
}

static void a_lock_is_not_awaited_for_want_of_descriptors(TR_UNUSED void **state) {
  TR_AUTO_LOCK_SET lock = {0};
  struct rlimit former = leave_descriptors(1);
  tr_status_t status = tr_lock_path(&files, &(tr_path_t){"file"}, &lock);
  setrlimit(RLIMIT_NOFILE, &former);
  assert_fails(status, TR_RESOURCE_EXHAUSTED, "cannot lock 'file.draft-lock'");
}

static void saving_over_links_leaves_the_checkpoint_that_they_point_to(TR_UNUSED void **state) {
  assert_ok(save_as(&files, "best", "a", 1));
  assert_int_equal(symlink("best.index", "model.index"), 0);
  assert_int_equal(symlink("best.data-00000-of-00001", "model.data-00000-of-00001"), 0);
  assert_ok(save_as(&files, "model", "a", 2));
  assert_int_equal(restored("best", "a"), 1);
  assert_int_equal(restored("model", "a"), 2);
}

static void a_reader_notices_that_its_checkpoint_was_replaced(TR_UNUSED void **state) {
  assert_ok(save_as(&files, "model", "a", 1));
  tr_bundle_reader_t *reader;
  assert_ok(tr_bundle_open(&files, tr_str("model"), &reader));
  assert_false(tr_bundle_is_outdated(reader));
  assert_ok(save_as(&files, "model", "a", 2));
  assert_true(tr_bundle_is_outdated(reader));
  tr_bundle_close(reader);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      scratch_test(threads_and_processes_leave_one_whole_checkpoint),
      scratch_test(so_they_do_on_a_file_system_without_locks),
      scratch_test(a_save_waits_for_the_lock_until_its_deadline),
      scratch_test(an_abandoned_write_does_not_replace_its_retry),
      scratch_test(a_file_from_the_future_is_replaced_all_the_same),
      scratch_test(the_shards_of_two_saves_are_not_mixed),
      scratch_test(a_checkpoint_can_be_merged_into_itself),
      scratch_test(a_merge_may_have_more_parts_than_descriptors),
      scratch_test(a_lock_is_not_awaited_for_want_of_descriptors),
      scratch_test(saving_over_links_leaves_the_checkpoint_that_they_point_to),
      scratch_test(a_reader_notices_that_its_checkpoint_was_replaced),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

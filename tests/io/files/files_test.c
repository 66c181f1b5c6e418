#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/files/match.h"
#include "tests/io/files/scratch.h"

static tr_status_t try_open(const tr_files_t *files, const char *name) {
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(name), "", &path));
  TR_AUTO_FILE file = {0};
  return tr_file_open(files, &path, &file);
}

static tr_status_t try_append(const tr_files_t *files, const char *name) {
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(name), "", &path));
  TR_AUTO_FILE file = {0};
  return tr_file_open_to_append(files, &path, &file);
}

static tr_status_t try_write(const tr_files_t *files, const char *name, bool publishes) {
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(name), "", &path));
  if (publishes) return tr_file_write_all(files, &path, tr_str("new"));
  TR_AUTO_TEMP_FILE temp = {0};
  TR_TRY(tr_temp_file_create(files, &path, &temp));
  TR_TRY(tr_temp_file_append(files, &temp, tr_str("new")));
  return tr_temp_file_finish(files, &temp);
}

static void assert_holds(const char *path, const char *text) {
  char bytes[16] = {0};
  test_read_file(path, bytes, sizeof bytes);
  assert_string_equal(bytes, text);
}

static void a_temp_file_shows_only_once_it_is_published(TR_UNUSED void **state) {
  test_write_file("file", tr_str("old"));
  assert_ok(try_write(&(tr_files_t){0}, "file", false));
  assert_holds("file", "old");
  assert_int_equal(test_count_files("*"), 1);

  assert_int_equal(symlink("file", "link"), 0);
  assert_ok(try_write(&(tr_files_t){0}, "link", true));
  assert_holds("file", "new");
  assert_int_equal(test_count_files("*"), 2);
}

static void only_local_regular_files_are_used(TR_UNUSED void **state) {
  const tr_files_t files = {0};
  assert_int_equal(mkfifo("pipe", 0600), 0);
  assert_fails(try_open(&files, "pipe"), TR_FAILED_PRECONDITION, "'pipe' is no regular file");
  assert_fails(try_write(&files, "pipe", true), TR_FAILED_PRECONDITION, "'pipe' is no regular file");
  assert_fails(try_open(&files, "."), TR_FAILED_PRECONDITION, "is a folder");
  assert_fails(try_open(&files, "file://absent"), TR_NOT_FOUND, "'absent'");
  assert_fails(try_open(&files, "scheme://absent"), TR_UNIMPLEMENTED, "only local files");
  assert_fails(tr_path_make((tr_str_t){"a\0b", 3}, "", &(tr_path_t){0}), TR_INVALID_ARGUMENT, "zero byte");
}

static void no_path_leaves_the_allowed_folders(TR_UNUSED void **state) {
  assert_int_equal(mkdir("in", 0700) || mkdir("inner", 0700), 0);
  test_write_file("in/file", tr_str("old"));
  test_write_file("inner/file", tr_str("old"));
  assert_int_equal(symlink("../inner", "in/out") || symlink("../inner/new", "in/dangling"), 0);
  tr_path_t allowed;
  assert_non_null(realpath("in", allowed.text));
  const tr_files_t files = {.allowed_folders = (const char *[]){allowed.text, NULL}};

  assert_ok(try_open(&files, "inner/../in/file"));
  assert_ok(try_write(&files, "in/deep/er/file", true));
  assert_fails(try_open(&files, "in/absent"), TR_NOT_FOUND, "in/absent");
  const char *outside[] = {"inner/file", "inner/absent", "in/../inner/file",      "in/out/file",
                           "in/out/a/b", "in/dangling",  "in/a/../../inner/file", ""};
  for (size_t i = 0; i < TR_COUNT_OF(outside); i++) {
    assert_fails(try_open(&files, outside[i]), TR_PERMISSION_DENIED, outside[i]);
    assert_fails(try_write(&files, outside[i], true), TR_PERMISSION_DENIED, outside[i]);
    assert_fails(try_append(&files, outside[i]), TR_PERMISSION_DENIED, outside[i]);
  }
  tr_files_remove(&files, &(tr_path_t){"inner/file"});
  assert_holds("inner/file", "old");
  assert_int_equal(test_count_files("inner/*"), 1);

  TR_AUTO_BUF matches = {0};
  assert_ok(tr_files_match(&files, &(tr_path_t){"*/file"}, &matches));
  assert_int_equal(matches.size, sizeof "in/file");
  assert_string_equal(matches.data, "in/file");

  assert_int_equal(symlink("../in/file", "inner/back"), 0);
  assert_fails(tr_files_rename(&files, &(tr_path_t){"in/file"}, &(tr_path_t){"inner/back"}), TR_PERMISSION_DENIED,
               "inner");
  assert_fails(tr_files_rename(&files, &(tr_path_t){"inner/back"}, &(tr_path_t){"in/new"}), TR_PERMISSION_DENIED,
               "inner");
}

static void a_cancelled_write_leaves_nothing(TR_UNUSED void **state) {
  tr_cancel_t cancel = {0};
  tr_cancel_fire(&cancel, tr_error(TR_DEADLINE_EXCEEDED, "late"));
  assert_fails(try_write(&(tr_files_t){.cancel = &cancel}, "file", true), TR_DEADLINE_EXCEEDED, "late");
  assert_int_equal(test_count_files("*"), 0);
  tr_cancel_deinit(&cancel);
}

static void a_private_file_stays_private(TR_UNUSED void **state) {
  test_write_file("file", tr_str("old"));
  assert_int_equal(chmod("file", 0700), 0);
  assert_ok(try_write(&(tr_files_t){0}, "file", true));
  struct stat info;
  assert_int_equal(stat("file", &info), 0);
  assert_int_equal(info.st_mode & 0777, 0700);
}

static void a_write_removes_the_temp_files_of_the_dead_and_no_other_file(TR_UNUSED void **state) {
  const tr_files_t files = {0};
  TR_AUTO_TEMP_FILE live = {0};
  assert_ok(tr_temp_file_create(&files, &(tr_path_t){"file"}, &live));
  const char *names[] = {"file.draft-0123456789abcdef", "file.draft-2", "other.draft-0123456789abcdef"};
  for (size_t i = 0; i < TR_COUNT_OF(names); i++) test_write_file(names[i], tr_str("old"));
  assert_ok(try_write(&files, "file", true));
  for (size_t i = 0; i < TR_COUNT_OF(names); i++) assert_int_equal(test_count_files(names[i]), i > 0);
  assert_int_equal(test_count_files(live.file.path), 1);
}

static void a_record_that_does_not_fit_leaves_no_trace(TR_UNUSED void **state) {
  TR_AUTO_FILE file = {0};
  assert_ok(tr_file_open_to_append(&(tr_files_t){0}, &(tr_path_t){"events"}, &file));
  assert_ok(tr_file_append_record(&file, tr_str("one,")));
  struct rlimit usual;
  getrlimit(RLIMIT_FSIZE, &usual);
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){6, usual.rlim_max});
  tr_status_t status = tr_file_append_record(&file, tr_str("two,"));
  setrlimit(RLIMIT_FSIZE, &usual);
  assert_fails(status, TR_RESOURCE_EXHAUSTED, "events");
  assert_ok(tr_file_append_record(&file, tr_str("three")));
  assert_holds("events", "one,three");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      scratch_test(a_temp_file_shows_only_once_it_is_published),
      scratch_test(only_local_regular_files_are_used),
      scratch_test(no_path_leaves_the_allowed_folders),
      scratch_test(a_cancelled_write_leaves_nothing),
      scratch_test(a_private_file_stays_private),
      scratch_test(a_write_removes_the_temp_files_of_the_dead_and_no_other_file),
      scratch_test(a_record_that_does_not_fit_leaves_no_trace),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

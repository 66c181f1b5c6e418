#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/files/claim.h"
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

static tr_status_t write_new(const char *path, const char *text) {
  const tr_files_t files = {0};
  tr_path_t own;
  TR_TRY(tr_path_make(tr_str(path), "", &own));
  TR_AUTO_TEMP_FILE temp = {0};
  TR_TRY(tr_temp_file_create(&files, &own, &temp));
  TR_TRY(tr_temp_file_append(&files, &temp, tr_str(text)));
  TR_TRY(tr_temp_file_finish(&files, &temp));
  return tr_temp_file_publish_new(&files, &temp);
}

static void a_new_file_replaces_nothing(TR_UNUSED void **state) {
  assert_ok(write_new("file", "first"));
  assert_fails(write_new("file", "second"), TR_ALREADY_EXISTS, "'file'");
  assert_holds("file", "first");
  assert_int_equal(test_count_files("*"), 1);
}

static void a_listing_is_sorted_and_has_only_the_wanted_names(TR_UNUSED void **state) {
  const char *paths[] = {"in/ab", "in/b", "in/aa/inner", "in/a"};
  for (size_t i = 0; i < TR_COUNT_OF(paths); i++) assert_ok(write_new(paths[i], ""));
  TR_AUTO_BUF names = {0};
  assert_ok(tr_files_list(&(tr_files_t){0}, &(tr_path_t){"in"}, "a", &names));
  assert_ok(tr_files_list(&(tr_files_t){0}, &(tr_path_t){"absent"}, "", &names));
  assert_int_equal(names.size, sizeof "a\0aa\0ab");
  assert_memory_equal(names.data, "a\0aa\0ab", names.size);
}

static void a_replaced_file_has_another_version(TR_UNUSED void **state) {
  tr_file_info_t infos[3];
  for (int i = 0; i < 3; i++) {
    assert_ok(tr_files_stat(&(tr_files_t){0}, &(tr_path_t){"file"}, &infos[i]));
    assert_int_equal(infos[i].exists, i > 0);
    assert_ok(try_write(&(tr_files_t){0}, "file", true));
  }
  assert_int_equal(infos[1].size, strlen("new"));
  assert_string_not_equal(infos[1].version, infos[2].version);
}

static void a_folder_has_one_claim_at_a_time(TR_UNUSED void **state) {
  tr_claim_t claims[2];
  assert_ok(tr_claim_acquire(&(tr_files_t){0}, "a/b", "job", "one", &claims[0]));
  assert_fails(tr_claim_acquire(&(tr_files_t){0}, "a/b", "job", "two", &claims[1]), TR_ABORTED, "another job");
  tr_claim_release(&claims[0]);
  assert_ok(tr_claim_acquire(&(tr_files_t){0}, "a/b", "job", "two", &claims[1]));
  tr_claim_release(&claims[1]);
}

static void a_url_has_one_spelling_and_stays_in_its_prefix(TR_UNUSED void **state) {
  const tr_files_t files = {.allowed_folders = (const char *[]){"s3://bucket/in", "s3://whole", "/", NULL}};
  tr_path_t path;
  assert_ok(tr_path_make(tr_str("s3://bucket//in/./a b/"), "/c", &path));
  assert_string_equal(path.text, "s3://bucket/in/a b/c");
  assert_ok(tr_files_admit_entry(&files, &path));
  assert_ok(tr_files_admit_entry(&files, &(tr_path_t){"s3://whole/key"}));
  assert_fails(tr_path_make(tr_str("s3://bucket/in/../out"), "", &path), TR_INVALID_ARGUMENT, "'..'");
  assert_fails(tr_path_make(tr_str("s3:///key"), "", &path), TR_INVALID_ARGUMENT, "no bucket");
  assert_false(tr_files_allow(&files, &(tr_path_t){"s3://bucket/inner"}));
  assert_false(tr_files_allow(&files, &(tr_path_t){"s3://wholesome/key"}));
  assert_fails(tr_files_admit_entry(&files, &(tr_path_t){"s3://bucket/in"}), TR_PERMISSION_DENIED, "s3://bucket");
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
      scratch_test(a_new_file_replaces_nothing),
      scratch_test(a_listing_is_sorted_and_has_only_the_wanted_names),
      scratch_test(a_replaced_file_has_another_version),
      scratch_test(a_folder_has_one_claim_at_a_time),
      scratch_test(a_url_has_one_spelling_and_stays_in_its_prefix),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

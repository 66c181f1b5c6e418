// Usage: interface FOLDER TEST
// Tests those parts of io/files that no op reaches by itself, in an empty folder of a store.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "io/files/claim.h"
#include "io/s3/lease.h"
#include "tests/support/support.h"

enum { MIB = 1 << 20 };

static const tr_files_t files;
static tr_path_t folder;

static tr_path_t path_of(const char *suffix) {
  tr_path_t path;
  assert_ok(tr_path_make(tr_str(folder.text), suffix, &path));
  return path;
}

static char byte_at(uint64_t offset) { return (char)(offset * 2654435761U >> 13); }

static void start_file(const char *suffix, size_t size, tr_temp_file_t *out_temp) {
  tr_path_t path = path_of(suffix);
  TR_AUTO_FREE char *bytes = tr_alloc(size);
  for (size_t i = 0; i < size; i++) bytes[i] = byte_at(i);
  assert_ok(tr_temp_file_create(&files, &path, out_temp));
  assert_ok(tr_temp_file_append(&files, out_temp, (tr_str_t){bytes, size}));
  assert_ok(tr_temp_file_finish(&files, out_temp));
}

static void a_new_file_replaces_nothing(TR_UNUSED void **state) {
  for (size_t size = 1; size <= 9 * MIB; size += 9 * MIB - 1) {
    TR_AUTO_TEMP_FILE first = {0};
    TR_AUTO_TEMP_FILE second = {0};
    start_file("/file", size, &first);
    start_file("/file", size + 1, &second);
    tr_file_info_t info;
    assert_ok(tr_files_stat(&files, &first.path, &info));
    assert_false(info.exists);
    assert_ok(tr_temp_file_publish_new(&files, &first));
    assert_fails(tr_temp_file_publish_new(&files, &second), TR_ALREADY_EXISTS, "file");
    assert_ok(tr_files_stat(&files, &first.path, &info));
    assert_int_equal(info.size, size);
    tr_files_remove(&files, &first.path);
  }
}

static void only_the_named_uploads_are_aborted(TR_UNUSED void **state) {
  const char *suffixes[] = {"/job a+1", "/other", "/job/inner"};
  tr_temp_file_t temps[TR_COUNT_OF(suffixes)];
  for (size_t i = 0; i < TR_COUNT_OF(temps); i++) start_file(suffixes[i], 8 * MIB + 1, &temps[i]);
  assert_ok(tr_files_abort_uploads(&files, &folder, "job"));
  assert_fails(tr_temp_file_publish_new(&files, &temps[0]), TR_ABORTED, "job a+1");
  for (size_t i = 1; i < TR_COUNT_OF(temps); i++) assert_ok(tr_temp_file_publish_new(&files, &temps[i]));
  for (size_t i = 0; i < TR_COUNT_OF(temps); i++) tr_temp_file_deinit(&temps[i]);
  TR_AUTO_BUF names = {0};
  assert_ok(tr_files_list(&files, &folder, "", &names));
  assert_int_equal(names.size, sizeof "job\0other");
  assert_memory_equal(names.data, "job\0other", names.size);
}

typedef struct {
  const tr_file_t *file;
  unsigned seed;
  bool is_right;
} reading_t;

// Reads follow one another, skip ahead and jump, and their sizes span all ways of reading.
static void *read_at_random(void *context) {
  reading_t *reading = context;
  uint64_t offset = 0;
  reading->is_right = true;
  for (int i = 0; i < 40 && reading->is_right; i++) {
    int choice = rand_r(&reading->seed) % 4;
    if (choice < 2) offset = (choice * offset + (uint64_t)rand_r(&reading->seed) % (choice ? MIB : 21 * MIB));
    size_t size = i % 20 ? (size_t)rand_r(&reading->seed) % ((size_t)1 << rand_r(&reading->seed) % 23) : 18 * MIB;
    TR_AUTO_FREE char *bytes = tr_alloc(size + 1);
    size_t count;
    tr_status_t status = tr_file_read_some(&files, reading->file, offset, bytes, size, &count);
    reading->is_right = !status && count == TR_MIN(size, reading->file->size - TR_MIN(offset, reading->file->size));
    for (size_t j = 0; j < count; j++) reading->is_right &= bytes[j] == byte_at(offset + j);
    tr_status_free(status);
    offset += count;
  }
  return NULL;
}

static void threads_read_any_ranges(TR_UNUSED void **state) {
  TR_AUTO_TEMP_FILE temp = {0};
  start_file("/file", 20 * MIB + 3, &temp);
  assert_ok(tr_temp_file_publish(&files, &temp));
  TR_AUTO_FILE file = {0};
  assert_ok(tr_file_open(&files, &temp.path, &file));
  reading_t readings[] = {{&file, .seed = 1}, {&file, .seed = 2}, {&file, .seed = 3}};
  read_at_random(&readings[0]);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, read_at_random, &readings[1]), 0);
  read_at_random(&readings[2]);
  pthread_join(thread, NULL);
  for (size_t i = 0; i < TR_COUNT_OF(readings); i++) assert_true(readings[i].is_right);
}

static void a_claim_passes_only_to_its_owner_or_when_released(TR_UNUSED void **state) {
  tr_claim_t first, restarted, other;
  assert_ok(tr_claim_acquire(&files, folder.text, "job", "one", &first));
  assert_fails(tr_claim_acquire(&files, folder.text, "job", "on", &other), TR_ABORTED, "another job is using");
  assert_ok(tr_claim_check(&files, &first));
  assert_ok(tr_claim_acquire(&files, folder.text, "job", "one", &restarted));
  assert_fails(tr_claim_check(&files, &first), TR_ABORTED, "has been lost");
  tr_claim_release(&first);
  assert_fails(tr_claim_acquire(&files, folder.text, "job", "two", &other), TR_ABORTED, "runs out in");
  assert_ok(tr_claim_check(&files, &restarted));
  tr_claim_release(&restarted);
  assert_ok(tr_claim_acquire(&files, folder.text, "job", "two", &other));
  tr_claim_release(&other);
}

static void a_lease_runs_out_unless_it_is_renewed(TR_UNUSED void **state) {
  enum { SECONDS = 3 };
  const tr_wait_limit_t no_limit = {0};
  tr_path_t live = path_of("/live");
  tr_path_t dead = path_of("/dead");
  tr_s3_lease_t *holder, *other;
  assert_ok(tr_s3_lease_acquire(no_limit, live.text, "one", SECONDS, &holder));
  assert_ok(tr_file_write_all(&files, &dead, tr_str("one\n1\n1\n")));
  int64_t start = tr_now();
  for (tr_status_t status; (status = tr_s3_lease_acquire(no_limit, dead.text, "two", SECONDS, &other)); usleep(100000))
    assert_fails(status, TR_ABORTED, "runs out in");
  assert_true(tr_now() - start > (SECONDS - 1) * TR_SECOND);
  tr_s3_lease_release(other);
  assert_fails(tr_s3_lease_acquire(no_limit, live.text, "two", SECONDS, &other), TR_ABORTED, "runs out in");
  tr_s3_lease_release(holder);
}

static void a_store_that_ignores_conditions_gives_no_claim(TR_UNUSED void **state) {
  tr_claim_t claim;
  assert_fails(tr_claim_acquire(&files, folder.text, "job", "one", &claim), TR_FAILED_PRECONDITION,
               "conditional writes");
}

int main(int count, char **arguments) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_new_file_replaces_nothing),
      cmocka_unit_test(only_the_named_uploads_are_aborted),
      cmocka_unit_test(threads_read_any_ranges),
      cmocka_unit_test(a_claim_passes_only_to_its_owner_or_when_released),
      cmocka_unit_test(a_lease_runs_out_unless_it_is_renewed),
      cmocka_unit_test(a_store_that_ignores_conditions_gives_no_claim),
  };
  if (count != 3 || !getenv("AWS_ENDPOINT_URL")) return EXIT_FAILURE;
  snprintf(folder.text, sizeof folder.text, "%s", arguments[1]);
  cmocka_set_test_filter(arguments[2]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}

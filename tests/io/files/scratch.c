#include "tests/io/files/scratch.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int test_enter_scratch_folder(void **state) {
  const char *parent = getenv("TEST_TMPDIR");
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%s/scratch-XXXXXX", parent ? parent : P_tmpdir);
  return mkdtemp(folder) && chdir(folder) == 0 ? test_track_allocations(state) : -1;
}

void test_write_file(const char *path, tr_str_t bytes) {
  unlink(path);  // Some file systems sync a file that is overwritten.
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  assert_int_equal(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
  assert_int_equal(fclose(file), 0);
}

size_t test_read_file(const char *path, char *bytes, size_t capacity) {
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  size_t size = fread(bytes, 1, capacity, file);
  fclose(file);
  assert_true(size < capacity);
  return size;
}

size_t test_count_files(const char *pattern) {
  glob_t found = {0};
  glob(pattern, 0, NULL, &found);
  size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

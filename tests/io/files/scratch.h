// For tests that use files.
#pragma once

#include "io/files/files.h"
#include "tests/support/support.h"

// A leak-checked test that runs in an empty folder of its own.
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, test_enter_scratch_folder, test_check_for_leaks)
int test_enter_scratch_folder(void **state);

void test_write_file(const char *path, tr_str_t bytes);

// Returns the size of the file, which must be below `capacity`.
size_t test_read_file(const char *path, char *bytes, size_t capacity);

size_t test_count_files(const char *pattern);

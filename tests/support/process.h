// Real `tryst` processes for tests. Declare such a test with process_test, which leaves no process or port behind,
// and depend on //tests/support:process. Whatever waits here fails the test after a generous limit.
#pragma once

#include <sys/types.h>

#include "tests/support/support.h"

#define process_test(test) cmocka_unit_test_teardown(test, test_clean_up_processes)
int test_clean_up_processes(void **state);

// What these functions return lasts until the end of the test.

// "127.0.0.1:PORT". A server may bind the port, again and again, but the kernel hands it to nobody else.
const char *test_free_address(void);
bool test_is_listening(const char *address);

TR_PRINTF(1, 2) const char *test_format(const char *format, ...);

// Writes a file in the test's scratch folder, and returns its path.
const char *test_write_file(const char *name, const void *data, size_t size);
const char *test_scratch_path(const char *name);

typedef struct test_process test_process_t;

// The arguments follow the program's name. It is killed if the test's process dies.
#define test_spawn(...) test_spawn_with((const char *const[]){__VA_ARGS__, NULL})
test_process_t *test_spawn_with(const char *const *arguments);

pid_t test_process_id(const test_process_t *process);
void test_process_signal(const test_process_t *process, int signal_number);

// The next line of standard output. A server prints its target as its first one, once it serves.
const char *test_process_read_line(test_process_t *process);

// All that it has written to standard error so far.
const char *test_process_errors(const test_process_t *process);

typedef struct {
  int status;          // The exit status, or 128 plus the signal that ended it.
  const char *output;  // What test_process_read_line has not taken.
  const char *errors;
} test_outcome_t;

test_outcome_t test_process_wait(test_process_t *process);
#define test_run(...) test_process_wait(test_spawn(__VA_ARGS__))

// Stores the ids of up to `capacity` children of the process, and returns their number.
int test_process_children(const test_process_t *process, pid_t *out_ids, int capacity);

// Waits for a process whose parent was started here and has ended. Returns as test_outcome_t's `status`.
int test_wait_for_orphan(pid_t id);

enum { TEST_PS_0, TEST_PS_1, TEST_WORKER_0, TEST_WORKER_1, TEST_TASK_COUNT };

typedef struct {
  const char *spec;
  const char *addresses[TEST_TASK_COUNT];
  test_process_t *tasks[TEST_TASK_COUNT];
} test_cluster_t;

// Picks the addresses of two ps and two workers, and starts nothing.
test_cluster_t test_cluster_plan(void);

// Starts one task, or starts it again, and returns once it serves. `flags` is NULL or ends with NULL.
void test_cluster_start_task(test_cluster_t *cluster, int task, const char *const *flags);

// Plans a cluster and starts all its tasks.
test_cluster_t test_cluster_start(const char *const *flags);

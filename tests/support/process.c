#include "tests/support/process.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define PROGRAM "./tryst"  // Among the test's runfiles.
#define TEST_TIMEOUT (60 * TR_SECOND)
enum { MAX_ARGUMENTS = 64 };

struct test_process {
  pid_t id;
  bool has_ended;
  int output;  // A pipe.
  int errors;  // A file in memory, so that the process never waits for a reader.
};

// Something to give back at the end of the test. It does not come from Tryst's allocator, which tests make fail.
typedef struct holding {
  struct holding *next;
  void *block;
  int descriptor;
  test_process_t *process;
} holding_t;

static holding_t *holdings;

static void hold(void *block, int descriptor, test_process_t *process) {
  holding_t *holding = malloc(sizeof *holding);
  if (!holding) abort();
  *holding = (holding_t){holdings, block, descriptor, process};
  holdings = holding;
}

static int hold_descriptor(int descriptor) {
  assert_true(descriptor >= 0);
  hold(NULL, descriptor, NULL);
  return descriptor;
}

const char *test_process_errors(const test_process_t *process) {
  size_t size = (size_t)lseek(process->errors, 0, SEEK_END);
  char *text = calloc(size + 1, 1);
  hold(text, -1, NULL);
  assert_int_equal(pread(process->errors, text, size, 0), size);
  return text;
}

// LeakSanitizer looks at a process only if it ends in order.
#ifdef __SANITIZE_ADDRESS__
#define FINAL_SIGNAL SIGTERM
#else
#define FINAL_SIGNAL SIGKILL
#endif

// Also if the test did not notice, or expected the process to fail.
static bool has_found_a_bug(const test_process_t *process) {
  const char *errors = test_process_errors(process);
  bool has_found = strstr(errors, "SUMMARY: ") || strstr(errors, "Assertion `");
  if (has_found) fputs(errors, stderr);
  return has_found;
}

static int end_processes(void) {
  for (const holding_t *holding = holdings; holding; holding = holding->next) {
    if (!holding->process || holding->process->has_ended) continue;
    kill(holding->process->id, FINAL_SIGNAL);
    kill(holding->process->id, SIGCONT);
  }
  int bug_count = 0;
  for (const holding_t *holding = holdings; holding; holding = holding->next) {
    if (!holding->process) continue;
    if (!holding->process->has_ended) test_wait_for_orphan(holding->process->id);
    bug_count += has_found_a_bug(holding->process);
  }
  return bug_count;
}

int test_clean_up_processes(TR_UNUSED void **state) {
  int bug_count = end_processes();
  while (holdings) {
    holding_t *holding = holdings;
    holdings = holding->next;
    if (holding->descriptor >= 0) close(holding->descriptor);
    free(holding->block);
    free(holding);
  }
  return bug_count;
}

const char *test_format(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text;
  if (vasprintf(&text, format, arguments) < 0) abort();
  va_end(arguments);
  hold(text, -1, NULL);
  return text;
}

const char *test_scratch_path(const char *name) {
  const char *folder = getenv("TEST_TMPDIR");
  assert_non_null(folder);
  return test_format("%s/%s", folder, name);
}

const char *test_write_file(const char *name, const void *data, size_t size) {
  const char *path = test_scratch_path(name);
  int file = hold_descriptor(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  assert_int_equal(write(file, data, size), size);
  return path;
}

const char *test_free_address(void) {
  int reservation = hold_descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  assert_int_equal(setsockopt(reservation, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
  assert_int_equal(bind(reservation, (struct sockaddr *)&address, size), 0);
  assert_int_equal(getsockname(reservation, (struct sockaddr *)&address, &size), 0);
  return test_format("127.0.0.1:%d", ntohs(address.sin_port));
}

bool test_is_listening(const char *address) {
  const char *colon = strrchr(address, ':');
  struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons((uint16_t)strtol(colon + 1, NULL, 10))};
  assert_int_equal(inet_pton(AF_INET, test_format("%.*s", (int)(colon - address), address), &peer.sin_addr), 1);
  int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  assert_true(probe >= 0);
  bool is_listening = connect(probe, (struct sockaddr *)&peer, sizeof peer) == 0;
  close(probe);
  return is_listening;
}

// Copies a list that ends with NULL, or is NULL, behind the first `count` words.
static void append_words(const char *words[MAX_ARGUMENTS], int count, const char *const *more) {
  for (; more && *more; more++) {
    assert_true(count + 1 < MAX_ARGUMENTS);
    words[count++] = *more;
  }
}

test_process_t *test_spawn_with(const char *const *arguments) {
  const char *words[MAX_ARGUMENTS] = {PROGRAM};
  append_words(words, 1, arguments);
  int ends[2];
  assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
  int output = hold_descriptor(ends[0]);
  int errors = hold_descriptor(memfd_create("errors", MFD_CLOEXEC));
  pid_t id = fork();
  if (id == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    execv(PROGRAM, (char *const *)words);
    _exit(127);
  }
  close(ends[1]);
  test_process_t *process = malloc(sizeof *process);
  if (id < 0 || !process) abort();
  *process = (test_process_t){.id = id, .output = output, .errors = errors};
  hold(process, -1, process);
  return process;
}

pid_t test_process_id(const test_process_t *process) { return process->id; }

void test_process_signal(const test_process_t *process, int signal_number) {
  assert_false(process->has_ended);
  assert_int_equal(kill(process->id, signal_number), 0);
}

static const char *read_output(const test_process_t *process, bool is_one_line) {
  char *text = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&text, &size);
  bool is_ready;
  ssize_t count = 0;
  for (char chunk[4096];; fwrite(chunk, 1, (size_t)count, stream)) {
    is_ready = poll(&(struct pollfd){process->output, POLLIN, 0}, 1, TEST_TIMEOUT / TR_MILLISECOND) == 1;
    count = is_ready ? read(process->output, chunk, is_one_line ? 1 : sizeof chunk) : 0;
    if (count <= 0 || (is_one_line && chunk[0] == '\n')) break;
  }
  fclose(stream);
  hold(text, -1, NULL);
  if (!is_ready) fail_msg("the process neither prints nor ends: %s", test_process_errors(process));
  if (is_one_line && count <= 0) fail_msg("the process ended without a line: %s", test_process_errors(process));
  return text;
}

const char *test_process_read_line(test_process_t *process) { return read_output(process, true); }

int test_wait_for_orphan(pid_t id) {
  int how = 0;
  pid_t reaped;
  for (int64_t deadline = tr_now() + TEST_TIMEOUT; !(reaped = waitpid(id, &how, WNOHANG)) && tr_now() < deadline;) {
    poll(NULL, 0, 1);
  }
  if (!reaped) kill(id, SIGKILL);
  assert_int_equal(reaped, id);
  return WIFSIGNALED(how) ? 128 + WTERMSIG(how) : WEXITSTATUS(how);
}

test_outcome_t test_process_wait(test_process_t *process) {
  test_outcome_t outcome = {.output = read_output(process, false)};
  outcome.status = test_wait_for_orphan(process->id);
  process->has_ended = true;
  outcome.errors = test_process_errors(process);
  return outcome;
}

// 0 if the process has gone.
static pid_t read_parent(const char *status_path) {
  FILE *file = fopen(status_path, "re");
  pid_t parent = 0;
  for (char line[256]; file && !parent && fgets(line, sizeof line, file);) {
    if (strncmp(line, "PPid:", strlen("PPid:")) == 0) parent = (pid_t)strtol(line + strlen("PPid:"), NULL, 10);
  }
  if (file) fclose(file);
  return parent;
}

int test_process_children(const test_process_t *process, pid_t *out_ids, int capacity) {
  glob_t all;
  assert_int_equal(glob("/proc/[0-9]*/status", 0, NULL, &all), 0);
  int count = 0;
  for (size_t i = 0; i < all.gl_pathc && count < capacity; i++) {
    if (read_parent(all.gl_pathv[i]) != process->id) continue;
    out_ids[count++] = (pid_t)strtol(all.gl_pathv[i] + strlen("/proc/"), NULL, 10);
  }
  globfree(&all);
  return count;
}

test_cluster_t test_cluster_plan(void) {
  test_cluster_t cluster = {0};
  const char **at = cluster.addresses;
  for (int task = 0; task < TEST_TASK_COUNT; task++) at[task] = test_free_address();
  cluster.spec =
      test_format("ps=%s,%s;worker=%s,%s", at[TEST_PS_0], at[TEST_PS_1], at[TEST_WORKER_0], at[TEST_WORKER_1]);
  return cluster;
}

void test_cluster_start_task(test_cluster_t *cluster, int task, const char *const *flags) {
  static const char *const names[] = {"ps:0", "ps:1", "worker:0", "worker:1"};
  const char *words[MAX_ARGUMENTS] = {"worker", "--cluster", cluster->spec, "--task", names[task]};
  append_words(words, 5, flags);
  cluster->tasks[task] = test_spawn_with(words);
  test_process_read_line(cluster->tasks[task]);
}

test_cluster_t test_cluster_start(const char *const *flags) {
  test_cluster_t cluster = test_cluster_plan();
  for (int task = 0; task < TEST_TASK_COUNT; task++) test_cluster_start_task(&cluster, task, flags);
  return cluster;
}

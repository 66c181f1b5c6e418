// `tryst local`: this process is the master, and its children are the tasks.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/clock.h"
#include "cli/serve.h"
#include "cli/signals.h"
#include "monitor/log.h"
#include "server/security.h"

enum { MAX_TASKS_PER_JOB = 64 };
#define STOP_TIMEOUT (5 * TR_SECOND)

typedef struct {
  char name[24];
  int reservation;  // A socket that is bound to the task's port.
  pid_t pid;        // 0 unless the process has started and has not been reaped.
  int output;       // A pipe from its standard output.
} child_t;

typedef struct {
  child_t children[2 * MAX_TASKS_PER_JOB];
  int count;
  tr_buf_t spec;
} local_tasks_t;

// Binding without listening lets the child take the port, while the kernel hands it to nobody else.
static tr_status_t reserve_port(int *out_socket, int *out_port) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  *out_socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (*out_socket < 0 || setsockopt(*out_socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
      bind(*out_socket, (struct sockaddr *)&address, size) != 0 ||
      getsockname(*out_socket, (struct sockaddr *)&address, &size) != 0) {
    return tr_system_error(errno, "finding a free loopback port");
  }
  *out_port = ntohs(address.sin_port);
  return TR_OK;
}

static tr_status_t add_job(local_tasks_t *tasks, const char *job, int64_t task_count) {
  if (task_count) tr_buf_printf(&tasks->spec, "%s%s=", tasks->count ? ";" : "", job);
  for (int i = 0; i < task_count; i++) {
    child_t *child = &tasks->children[tasks->count++];
    *child = (child_t){.output = -1};
    snprintf(child->name, sizeof child->name, "%s:%d", job, i);
    int port = 0;
    TR_TRY(reserve_port(&child->reservation, &port));
    tr_buf_printf(&tasks->spec, "%s127.0.0.1:%d", i ? "," : "", port);
  }
  return tr_buf_status(&tasks->spec);
}

static tr_status_t spawn(child_t *child, const char *const *words) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return tr_system_error(errno, "starting task %s", child->name);
  pid_t parent = getpid();
  pid_t pid = fork();
  if (pid == 0) {
    // The kernel ends the child when its parent ends. The second test covers a parent that already has.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && dup2(ends[1], STDOUT_FILENO) >= 0) {
      execv(words[0], (char *const *)words);
    }
    _exit(EXIT_FAILURE);
  }
  tr_status_t status = pid < 0 ? tr_system_error(errno, "starting task %s", child->name) : TR_OK;
  close(ends[1]);
  child->output = ends[0];
  child->pid = TR_MAX(pid, 0);
  return status;
}

static bool is_among(const tr_flag_t *flag, const tr_flag_t *table) {
  while (table->name && table != flag) table++;
  return table == flag;
}

static tr_status_t start_children(local_tasks_t *tasks, const tr_arguments_t *arguments) {
  char program[PATH_MAX];
  if (!realpath("/proc/self/exe", program)) return tr_system_error(errno, "finding this program");
  const char *start[] = {program, "worker", "--cluster", tasks->spec.data};
  TR_AUTO_ARENA arena = {0};
  int count = TR_COUNT_OF(start);
  const char **words = TR_ARENA_NEW(&arena, const char *, count + arguments->given_count + 3);  // "--task", NAME, NULL.
  if (!words) return tr_out_of_memory();
  memcpy(words, start, sizeof start);
  for (int i = 0; i < arguments->given_count; i++) {
    const tr_given_flag_t *given = &arguments->given[i];
    if (!is_among(given->flag, tr_server_flags) && !is_among(given->flag, tr_tls_flags) &&
        !is_among(given->flag, tr_access_flags))
      continue;
    words[count] = given->flag->value_name ? tr_arena_printf(&arena, "--%s=%s", given->flag->name, given->value)
                                           : tr_arena_printf(&arena, "--%s", given->flag->name);
    if (!words[count++]) return tr_out_of_memory();
  }
  words[count] = "--task";
  for (int i = 0; i < tasks->count; i++) {
    words[count + 1] = tasks->children[i].name;
    TR_TRY(spawn(&tasks->children[i], words));
  }
  // A task prints its target once it serves.
  for (int i = 0; i < tasks->count; i++) {
    char byte;
    if (read(tasks->children[i].output, &byte, 1) != 1) {
      return tr_error(TR_UNAVAILABLE, "task %s did not start", tasks->children[i].name);
    }
  }
  return TR_OK;
}

static tr_status_t check_children(local_tasks_t *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    child_t *child = &tasks->children[i];
    int how;
    if (waitpid(child->pid, &how, WNOHANG) <= 0) continue;
    child->pid = 0;
    if (WIFSIGNALED(how)) return tr_error(TR_UNAVAILABLE, "task %s died of signal %d", child->name, WTERMSIG(how));
    return tr_error(TR_UNAVAILABLE, "task %s ended with status %d", child->name, WEXITSTATUS(how));
  }
  return TR_OK;
}

static void stop_children(local_tasks_t *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    if (tasks->children[i].pid) kill(tasks->children[i].pid, SIGTERM);
  }
  int64_t deadline = tr_now() + STOP_TIMEOUT;
  for (int i = 0; i < tasks->count; i++) {
    const child_t *child = &tasks->children[i];
    while (child->pid && waitpid(child->pid, NULL, WNOHANG) == 0) {
      if (tr_signals_wait(deadline)) continue;
      kill(child->pid, SIGKILL);
      waitpid(child->pid, NULL, 0);
      break;
    }
    if (child->reservation >= 0) close(child->reservation);
    if (child->output >= 0) close(child->output);
  }
  tr_buf_deinit(&tasks->spec);
}

static tr_status_t run_local(const tr_arguments_t *arguments) {
  tr_signals_hold();
  tr_log_configure(TR_INFO, false);
  tr_server_options_t options;
  TR_TRY(tr_server_options_from_flags(arguments, &options));
  if (!options.listen) options.listen = "127.0.0.1:0";
  int64_t ps_count = 1;
  int64_t worker_count = 2;
  TR_TRY(tr_flag_integer(arguments, "ps", 0, MAX_TASKS_PER_JOB, &ps_count));
  TR_TRY(tr_flag_integer(arguments, "workers", 1, MAX_TASKS_PER_JOB, &worker_count));

  TR_AUTO_SECURITY security = {0};
  TR_TRY(tr_security_from_flags(arguments, &security, &options));
  TR_TRY(tr_security_check_address(&security, "127.0.0.1:0"));  // The tasks share the certificate.

  TR_CLEANUP(stop_children) local_tasks_t tasks = {0};
  TR_AUTO_SERVER *master = NULL;
  options.owns_process = true;
  options.has_all_metrics = true;  // The tasks have no HTTP port for their own metrics.
  TR_TRY(tr_server_create(&options, &master));
  TR_TRY(add_job(&tasks, "ps", ps_count));
  TR_TRY(add_job(&tasks, "worker", worker_count));
  TR_TRY(start_children(&tasks, arguments));
  TR_TRY(tr_server_start(master, tasks.spec.data, NULL));
  tr_print_target(master);
  while (tr_signals_wait(TR_NEVER) == SIGCHLD) TR_TRY(check_children(&tasks));
  return TR_OK;
}

static const tr_flag_t flags[] = {
    {"ps", "N", "tasks in job ps; default: 1", 0},
    {"workers", "N", "tasks in job worker; default: 2", 0},
    {"listen", "HOST:PORT", "the master's address; default: a free loopback port", 0},
    TR_HTTP_FLAG,
    {0},
};

const tr_command_t tr_local_command = {
    .name = "local",
    .summary = "start a master and its tasks on this machine",
    .description =
        "Serves as a master, and starts its tasks as child processes on loopback. Prints\n"
        "the target once all are ready. However it ends, the tasks end with it.",
    .example = "tryst local --ps 2 --workers 2 --listen 127.0.0.1:2220",
    .flag_tables = {flags, tr_job_server_flags, tr_access_flags, tr_tls_flags, tr_server_flags},
    .run = run_local,
};

// `tryst worker` and `tryst master`.
#include "cli/serve.h"

#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/membership.h"
#include "cli/signals.h"
#include "monitor/log.h"
#include "server/security.h"

enum { DEFAULT_STOP_MILLISECONDS = 1500 };

void tr_print_target(const tr_server_t *server) {
  signal(SIGPIPE, SIG_IGN);  // A server goes on when nobody reads what it prints.
  dprintf(fileno(stdout), "grpc://%s\n", tr_server_address(server));
}

// Gives the signal that the process is to die of, or zero.
static tr_status_t serve(const tr_arguments_t *arguments, bool is_task, int *out_signal) {
  tr_signals_hold();
  signal(SIGXFSZ, SIG_IGN);  // A file that outgrows its limit fails one step, as on a full disk.
  tr_log_configure(TR_INFO, false);
  tr_server_options_t options;
  TR_TRY(tr_server_options_from_flags(arguments, &options));
  int64_t stop_timeout = DEFAULT_STOP_MILLISECONDS * TR_MILLISECOND;
  TR_TRY(tr_flag_timeout(arguments, "stop-timeout", &stop_timeout));
  TR_AUTO_MEMBERSHIP membership = {0};
  TR_TRY(tr_membership_from_flags(arguments, is_task, &membership));
  if (!options.listen) options.listen = membership.listen;

  TR_AUTO_SECURITY security = {.task = membership.own};
  TR_TRY(tr_security_from_flags(arguments, &security, &options));
  if (membership.address) TR_TRY(tr_security_check_address(&security, membership.address));

  TR_AUTO_SERVER *server = NULL;
  options.owns_process = true;
  TR_TRY(tr_server_create(&options, &server));
  TR_TRY(tr_server_start(server, membership.spec, membership.task));
  tr_print_target(server);
  int signal_number;
  while ((signal_number = tr_signals_wait(TR_NEVER)) == SIGCHLD) continue;
  *out_signal = membership.assignment.is_replica ? signal_number : 0;  // Otherwise an eviction would count as success.
  // The server waits for its kernels, and a kernel cannot be interrupted.
  tr_signals_exit_after(stop_timeout, *out_signal ? 128 + *out_signal : 0);
  return TR_OK;
}

static tr_status_t serve_as_task(const tr_arguments_t *arguments) {
  int signal_number = 0;
  TR_TRY(serve(arguments, true, &signal_number));
  if (signal_number) tr_signals_die_of(signal_number);
  return TR_OK;
}

static tr_status_t serve_as_master(const tr_arguments_t *arguments) { return serve(arguments, false, &(int){0}); }

#define STOP_FLAG \
  { "stop-timeout", "DURATION", "wait for kernels after SIGTERM; default: 1.5s", 0 }

static const tr_flag_t worker_flags[] = {
    {"task", "JOB:INDEX", "which task this process is; default: TF_CONFIG's or Slurm's", 0},
    {"listen", "HOST:PORT", "address to bind; default: the task's address in SPEC", 0},
    TR_HTTP_FLAG,
    STOP_FLAG,
    {0},
};

const tr_command_t tr_worker_command = {
    .name = "worker",
    .summary = "serve as one task of a cluster",
    .description =
        "Serves as one task of a cluster, with one CPU device, until SIGINT or SIGTERM.\n"
        "Clients may open sessions on any task. Tasks can start in any order.",
    .example = "tryst worker --cluster 'ps=127.0.0.1:2222;worker=127.0.0.1:2223' --task ps:0",
    .flag_tables = {tr_cluster_flags, worker_flags, tr_job_server_flags, tr_access_flags, tr_tls_flags,
                    tr_server_flags},
    .run = serve_as_task,
};

static const tr_flag_t master_flags[] = {
    {"listen", "HOST:PORT", "address to bind; port 0 picks a free one", TR_FLAG_REQUIRED},
    TR_HTTP_FLAG,
    {"plaintext-clients", NULL, "on loopback: use TLS only towards the tasks", 0},
    STOP_FLAG,
    {0},
};

const tr_command_t tr_master_command = {
    .name = "master",
    .summary = "serve sessions on a cluster, without being one of its tasks",
    .description =
        "Serves clients' sessions and drives their steps on the cluster's tasks, until\n"
        "SIGINT or SIGTERM. It has no device and is not in SPEC.",
    .example = "tryst master --cluster 'ps=127.0.0.1:2222;worker=127.0.0.1:2223' --listen 127.0.0.1:2220",
    .flag_tables = {tr_cluster_flags, master_flags, tr_job_server_flags, tr_access_flags, tr_tls_flags,
                    tr_server_flags},
    .run = serve_as_master,
};

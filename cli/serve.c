// `tryst worker` and `tryst master`.
#include "cli/serve.h"

#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/security.h"
#include "cli/signals.h"
#include "graph/cluster.h"

enum { MAX_STREAMS = 1024, MIN_TIMEOUT_MILLISECONDS = 10, DEFAULT_STOP_MILLISECONDS = 1500 };

const tr_flag_t tr_server_flags[] = {
    {"streams", "N", "threads that run kernels; default: the usable cores", 0},
    {"memory-limit", "SIZE", "budget for tensors; default: the cgroup's or machine's", 0},
    {"allow-path", "DIR", "let ops use files only in this folder", TR_FLAG_REPEATS},
    {"max-isa", "NAME", "cap on vector instructions: baseline, avx2 or avx512", 0},
    {"executor", "NAME", "scheduling policy: normal, inline or cost-model", 0},
    {"cost-quota", "DURATION", "cost-model: work that a stream keeps for itself", 0},
    {"cost-batch", "N", "cost-model: most nodes in one hand-over", 0},
    {"plugin", "FILE", "load custom ops from this shared library", TR_FLAG_REPEATS},
    {"connect-timeout", "DURATION", "wait for a task that has not started; default: 12s", 0},
    {"heartbeat-timeout", "DURATION", "silence that breaks a link; default: 7s", 0},
    {"session-timeout", "DURATION", "disuse that ends a session; default: 24h", 0},
    {"orphan-timeout", "DURATION", "keep a lost master's sessions; default: 2m", 0},
    {"max-sessions", "N", "open sessions of a master; default: 10000", 0},
    {"max-steps", "N", "steps in flight at a master; default: 10000", 0},
    {"max-request-size", "SIZE", "largest request from a client; default: 2G", 0},
    {0},
};

static tr_status_t read_timeout(const tr_arguments_t *arguments, const char *name, int64_t *nanos) {
  TR_TRY(tr_flag_duration(arguments, name, nanos));
  TR_REQUIRE(!tr_flag(arguments, name) || *nanos >= MIN_TIMEOUT_MILLISECONDS * TR_MILLISECOND,
             "--%s: '%s' is less than %dms", name, tr_flag(arguments, name), MIN_TIMEOUT_MILLISECONDS);
  return TR_OK;
}

static tr_status_t read_limits(const tr_arguments_t *arguments, tr_server_options_t *options) {
  TR_TRY(read_timeout(arguments, "connect-timeout", &options->links.connect_timeout));
  TR_TRY(read_timeout(arguments, "heartbeat-timeout", &options->links.heartbeat_timeout));
  TR_TRY(read_timeout(arguments, "session-timeout", &options->limits.session_timeout));
  TR_TRY(read_timeout(arguments, "orphan-timeout", &options->orphan_timeout));
  TR_TRY(tr_flag_integer(arguments, "max-sessions", 1, INT32_MAX, &options->limits.max_sessions));
  TR_TRY(tr_flag_integer(arguments, "max-steps", 1, INT32_MAX, &options->limits.max_steps));
  return tr_flag_size(arguments, "max-request-size", &options->limits.max_request_size);
}

tr_status_t tr_server_options_from_flags(const tr_arguments_t *arguments, tr_server_options_t *out_options) {
  int64_t streams = 0;
  int64_t memory_limit = 0;
  int64_t batch_nodes = 0;
  *out_options = (tr_server_options_t){.device.max_isa = tr_flag(arguments, "max-isa")};
  TR_TRY(tr_flag_address(arguments, "listen", &out_options->listen));
  TR_TRY(tr_flag_integer(arguments, "streams", 1, MAX_STREAMS, &streams));
  TR_TRY(tr_flag_size(arguments, "memory-limit", &memory_limit));
  TR_TRY(tr_flag_duration(arguments, "cost-quota", &out_options->schedule.quota_nanos));
  TR_TRY(tr_flag_integer(arguments, "cost-batch", 1, INT32_MAX, &batch_nodes));
  TR_TRY(read_limits(arguments, out_options));
  out_options->device.stream_count = (int)streams;
  out_options->device.memory_limit = (size_t)memory_limit;
  out_options->schedule.batch_nodes = (int)batch_nodes;
  for (int i = 0; i < TR_MAX_PLUGINS; i++) out_options->plugins[i] = tr_flag_at(arguments, "plugin", i);
  TR_REQUIRE(!tr_flag_at(arguments, "plugin", TR_MAX_PLUGINS), "--plugin may be given at most %d times",
             TR_MAX_PLUGINS);
  tr_isa_t isa;
  TR_TRY(tr_status_annotate(tr_isa_choose(out_options->device.max_isa, &isa), "--max-isa"));
  const char *policy = tr_flag(arguments, "executor");
  return policy ? tr_status_annotate(tr_policy_parse(policy, &out_options->schedule.policy), "--executor") : TR_OK;
}

void tr_print_target(const tr_server_options_t *options, const tr_server_t *server) {
  int host_size = (int)(strrchr(options->listen, ':') - options->listen);
  signal(SIGPIPE, SIG_IGN);  // A server goes on when nobody reads what it prints.
  dprintf(fileno(stdout), "grpc://%.*s:%d\n", host_size, options->listen, tr_server_port(server));
}

static tr_status_t serve(const tr_arguments_t *arguments) {
  tr_signals_hold();
  signal(SIGXFSZ, SIG_IGN);  // A file that outgrows its limit fails one step, as on a full disk.
  tr_server_options_t options;
  TR_TRY(tr_server_options_from_flags(arguments, &options));
  int64_t stop_timeout = DEFAULT_STOP_MILLISECONDS * TR_MILLISECOND;
  TR_TRY(read_timeout(arguments, "stop-timeout", &stop_timeout));
  const char *spec = tr_flag(arguments, "cluster");
  const char *task = tr_flag(arguments, "task");
  TR_CLEANUP(tr_cluster_deinit) tr_cluster_t cluster = {0};
  TR_TRY(tr_status_annotate(tr_cluster_parse(spec, &cluster), "--cluster"));
  int32_t position = 0;
  if (task) TR_TRY(tr_status_annotate(tr_cluster_find(&cluster, task, &position), "--task"));
  if (!options.listen) options.listen = cluster.tasks.items[position].address;

  TR_AUTO_SECURITY security = {0};
  TR_TRY(tr_security_from_flags(arguments, &security, &options));
  if (task) TR_TRY(tr_security_check_address(&security, cluster.tasks.items[position].address));

  TR_AUTO_SERVER *server = NULL;
  TR_TRY(tr_server_create(&options, &server));
  TR_TRY(tr_server_start(server, spec, task));
  tr_print_target(&options, server);
  while (tr_signals_wait(TR_NEVER) == SIGCHLD) continue;
  tr_signals_exit_after(stop_timeout);  // The server waits for its kernels, and a kernel cannot be interrupted.
  return TR_OK;
}

#define CLUSTER_FLAG \
  { "cluster", "SPEC", "all tasks, as 'JOB=HOST:PORT,HOST:PORT;JOB=...'", TR_FLAG_REQUIRED }
#define STOP_FLAG \
  { "stop-timeout", "DURATION", "wait for kernels after SIGTERM; default: 1.5s", 0 }

static const tr_flag_t worker_flags[] = {
    CLUSTER_FLAG,
    {"task", "JOB:INDEX", "which of them this process is", TR_FLAG_REQUIRED},
    {"listen", "HOST:PORT", "address to bind; default: the task's address in SPEC", 0},
    TR_INSECURE_FLAG,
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
    .flag_tables = {worker_flags, tr_tls_flags, tr_server_flags},
    .run = serve,
};

static const tr_flag_t master_flags[] = {
    CLUSTER_FLAG,     {"listen", "HOST:PORT", "address to bind; port 0 picks a free one", TR_FLAG_REQUIRED},
    TR_INSECURE_FLAG, {"plaintext-clients", NULL, "on loopback: use TLS only towards the tasks", 0},
    STOP_FLAG,        {0},
};

const tr_command_t tr_master_command = {
    .name = "master",
    .summary = "serve sessions on a cluster, without being one of its tasks",
    .description =
        "Serves clients' sessions and drives their steps on the cluster's tasks, until\n"
        "SIGINT or SIGTERM. It has no device and is not in SPEC.",
    .example = "tryst master --cluster 'ps=127.0.0.1:2222;worker=127.0.0.1:2223' --listen 127.0.0.1:2220",
    .flag_tables = {master_flags, tr_tls_flags, tr_server_flags},
    .run = serve,
};

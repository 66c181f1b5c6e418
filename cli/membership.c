#include "cli/membership.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <strings.h>

const tr_flag_t tr_cluster_flags[] = {
    {"cluster", "SPEC", "all tasks, as 'JOB=HOST:PORT,...;JOB=...'; default: TF_CONFIG's or Slurm's", 0},
    {"slurm-jobs", "JOB=N,...", "how Slurm's tasks are shared out, as 'ps=2,worker'; default: worker", 0},
    {"slurm-port", "PORT", "the port of each Slurm node's first task; default: 8888", 0},
    {0},
};

void tr_membership_deinit(tr_membership_t *membership) {
  tr_cluster_deinit(&membership->cluster);
  tr_cluster_writer_deinit(&membership->assignment.cluster);
  tr_buf_deinit(&membership->assignment.task);
}

static tr_status_t ask_scheduler(const tr_arguments_t *arguments, bool wants_task, tr_assignment_t *assignment,
                                 const char **out_source) {
  const char *config = getenv("TF_CONFIG");
  bool wants_slurm = tr_flag(arguments, "slurm-jobs") || tr_flag(arguments, "slurm-port");
  if (!wants_slurm && config && *config && strcmp(config, "{}") != 0) {
    *out_source = "TF_CONFIG";
    return tr_status_annotate(tr_tf_config_read(config, wants_task, assignment), "TF_CONFIG");
  }
  TR_REQUIRE(tr_slurm_is_present(), "--cluster SPEC is required, since %s",
             wants_slurm ? "this is not a Slurm job" : "neither TF_CONFIG nor Slurm gives a cluster");
  *out_source = "Slurm's cluster";
  return tr_slurm_read(arguments, wants_task, assignment);
}

static bool is_fixed_host(const char *host) {
  struct in_addr ipv4;
  return host[0] == '[' || inet_pton(AF_INET, host, &ipv4) == 1 || strcasecmp(host, "localhost") == 0;
}

// A scheduler's name for a task is for others to dial. On the task's own machine it may not resolve yet, or may lead to
// a proxy or to loopback, so the task binds its port on every interface.
static tr_status_t widen_listen(tr_membership_t *membership) {
  tr_arena_t *arena = &membership->cluster.arena;
  tr_str_t host;
  int32_t port;
  TR_TRY(tr_address_split(tr_str(membership->listen), &host, &port));
  const char *name = tr_arena_strdup(arena, host);
  if (name && !is_fixed_host(name)) membership->listen = tr_arena_printf(arena, "[::]:%d", port);
  return name && membership->listen ? TR_OK : tr_out_of_memory();
}

tr_status_t tr_membership_from_flags(const tr_arguments_t *arguments, bool is_task, tr_membership_t *membership) {
  tr_assignment_t *assignment = &membership->assignment;
  const char *spec = tr_flag(arguments, "cluster");
  const char *task = tr_flag(arguments, "task");
  const char *source = "--cluster";
  if (!spec) TR_TRY(ask_scheduler(arguments, is_task && !task, assignment, &source));
  membership->spec = spec ? spec : tr_buf_str(&assignment->cluster.spec).data;
  TR_TRY(tr_status_annotate(tr_cluster_parse(membership->spec, &membership->cluster), "%s", source));
  if (!is_task) return TR_OK;

  membership->task = task ? task : assignment->task.data;
  TR_REQUIRE(membership->task, "--task JOB:INDEX is required, since %s names no task", source);
  int32_t position;
  TR_TRY(tr_status_annotate(tr_cluster_find(&membership->cluster, membership->task, &position), "%s",
                            task ? "--task" : source));
  membership->own = &membership->cluster.tasks.items[position];
  membership->listen = membership->own->address;
  membership->address = assignment->is_standalone ? NULL : membership->listen;
  return spec ? TR_OK : widen_listen(membership);
}

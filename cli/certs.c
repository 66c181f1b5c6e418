// `tryst certs`.
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "cli/command.h"
#include "cli/membership.h"
#include "rpc/grpc/authority.h"
#include "server/security.h"

enum { HOUR = 3600, DAY = 24 * HOUR, DEFAULT_DAYS = 365, MAX_DAYS = 36500 };

typedef struct {
  const char *folder;
  time_t now;
  int64_t days;
  tr_authority_t *authority;
} issuer_t;

static void issuer_deinit(issuer_t *issuer) { tr_authority_destroy(issuer->authority); }

// Writes a certificate and its key. The first call creates the CA, and writes the CA's own.
static tr_status_t issue(issuer_t *issuer, const char *name, const char *const *hosts) {
  TR_AUTO_BUF stem = {0};
  TR_AUTO_BUF title = {0};
  tr_buf_printf(&stem, "%s/%s", issuer->folder, name);
  tr_buf_printf(&title, "Tryst %s", name);
  TR_TRY(tr_buf_status(&stem));
  TR_TRY(tr_buf_status(&title));
  // The hour allows for machines whose clocks are behind.
  tr_certificate_t wanted = {stem.data, title.data, hosts, issuer->now - HOUR, issuer->now + issuer->days * DAY};
  TR_TRY(issuer->authority ? tr_authority_issue(issuer->authority, &wanted)
                           : tr_authority_create(&wanted, &issuer->authority));
  printf("%s.pem\n", stem.data);
  return TR_OK;
}

static tr_status_t issue_for_task(issuer_t *issuer, const tr_task_t *task) {
  TR_AUTO_ARENA arena = {0};
  const char *hosts[2] = {0};
  TR_TRY(tr_address_host(task->address, &arena, &hosts[0]));
  const char *name = tr_arena_printf(&arena, "%s-%d", task->job, task->index);
  return name ? issue(issuer, name, hosts) : tr_out_of_memory();
}

static tr_status_t list_master_hosts(const tr_arguments_t *arguments, tr_arena_t *arena, const char ***out_hosts) {
  static const char *const loopback[] = {"localhost", "127.0.0.1", "::1"};
  const char **next = *out_hosts =
      TR_ARENA_NEW(arena, const char *, TR_COUNT_OF(loopback) + arguments->given_count + 1);
  if (!next) return tr_out_of_memory();
  next = mempcpy(next, loopback, sizeof loopback);
  for (int i = 0; (next[i] = tr_flag_at(arguments, "master-host", i)); i++) {
    const char *colon = strchr(next[i], ':');
    TR_REQUIRE(!strpbrk(next[i], "[]/, ") && (!colon || strchr(colon + 1, ':')),
               "--master-host: '%s' is not a name or an IP address, without a port", next[i]);
  }
  return TR_OK;
}

static tr_status_t make_certificates(const tr_arguments_t *arguments) {
  TR_CLEANUP(issuer_deinit) issuer_t issuer = {tr_flag(arguments, "out"), time(NULL), DEFAULT_DAYS, NULL};
  TR_TRY(tr_flag_integer(arguments, "days", 1, MAX_DAYS, &issuer.days));
  TR_AUTO_MEMBERSHIP membership = {0};
  TR_TRY(tr_membership_from_flags(arguments, false, &membership));
  tr_cluster_t *cluster = &membership.cluster;
  const char **master_hosts;
  TR_TRY(list_master_hosts(arguments, &cluster->arena, &master_hosts));
  if (mkdir(issuer.folder, 0700) != 0 && errno != EEXIST) return tr_system_error(errno, "--out %s", issuer.folder);
  TR_TRY(issue(&issuer, "ca", NULL));
  for (int i = 0; i < cluster->tasks.count; i++) TR_TRY(issue_for_task(&issuer, &cluster->tasks.items[i]));
  TR_TRY(issue(&issuer, "master", master_hosts));
  return issue(&issuer, "client", NULL);
}

static const tr_flag_t flags[] = {
    {"out", "DIR", "the folder for the files; none is overwritten", TR_FLAG_REQUIRED},
    {"master-host", "HOST", "a master's name or IP address, besides loopback", TR_FLAG_REPEATS},
    {"days", "N", "how long the certificates last; default: 365", 0},
    {0},
};

const tr_command_t tr_certs_command = {
    .name = "certs",
    .summary = "make a CA and TLS certificates for a cluster",
    .description =
        "Makes a new CA, and a certificate NAME.pem with its key NAME.key for each task\n"
        "(ps-0, worker-1), for a master and for a client. Give each process its own pair\n"
        "as --tls-cert and --tls-key, and ca.pem as --tls-ca. No process needs ca.key.",
    .example = "tryst certs --cluster 'ps=127.0.0.1:2222;worker=127.0.0.1:2223' --out certs",
    .flag_tables = {tr_cluster_flags, flags},
    .run = make_certificates,
};

// The flags that say who may talk to a process and which files its ops may use, and their conversion to a server's
// options.
#pragma once

#include "base/arena.h"
#include "graph/cluster.h"
#include "server/address.h"
#include "server/arguments.h"
#include "server/server.h"

extern const tr_flag_t tr_tls_flags[];
extern const tr_flag_t tr_access_flags[];  // For commands that listen on a port.

// Owns the data that a server's options borrow, so it must outlive the server. Start from a zeroed one.
typedef struct {
  // The caller sets this if the process is a task. "{task}" in the path of the certificate or the key is then replaced
  // by a name such as "ps-0".
  const tr_task_t *task;
  tr_tls_t *tls;
  tr_arena_t arena;
} tr_security_t;

void tr_security_deinit(tr_security_t *security);
#define TR_AUTO_SECURITY TR_CLEANUP(tr_security_deinit) tr_security_t

// Reads `tr_tls_flags`, `tr_access_flags`, --plaintext-clients and --allow-path into `options`. Fails if
// `options->listen` or `options->http` is beyond loopback and neither TLS nor --insecure is given. `options->listen` is
// NULL for a process without a port.
tr_status_t tr_security_from_flags(const tr_arguments_t *arguments, tr_security_t *security,
                                   tr_server_options_t *options);

// Checks that the certificate, if there is one, is valid for the address at which other tasks dial this task.
tr_status_t tr_security_check_address(tr_security_t *security, const char *address);

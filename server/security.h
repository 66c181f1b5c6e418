// The flags that say who may talk to a process, and which files its ops may use.
#pragma once

#include "base/arena.h"
#include "graph/cluster.h"
#include "server/address.h"
#include "server/flags.h"
#include "server/server.h"

extern const tr_flag_t tr_tls_flags[];
extern const tr_flag_t tr_access_flags[];  // For those that listen.

// Owns what the options of a server borrow, so it must outlive the server. Start from a zeroed one.
typedef struct {
  const tr_task_t *task;  // Set by the caller if the process is one. "{task}" in a TLS file's path is then "ps-0".
  tr_tls_t *tls;
  tr_arena_t arena;
} tr_security_t;

void tr_security_deinit(tr_security_t *security);
#define TR_AUTO_SECURITY TR_CLEANUP(tr_security_deinit) tr_security_t

// Adds to `options` what `tr_tls_flags`, `tr_access_flags`, --plaintext-clients and --allow-path say. Refuses an
// `options->listen` or `http` that would let strangers in, unless --insecure is given. The first is NULL for a process
// without a port.
tr_status_t tr_security_from_flags(const tr_arguments_t *arguments, tr_security_t *security,
                                   tr_server_options_t *options);

// Checks that the certificate, if there is one, is good for the address at which other tasks dial this one.
tr_status_t tr_security_check_address(tr_security_t *security, const char *address);

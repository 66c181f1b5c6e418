// One Tryst process's services on one port. Several servers may live in one process.
#pragma once

#include "device/device.h"
#include "executor/policy.h"
#include "rpc/link/links.h"
#include "services/jobs/jobs.h"

typedef struct tr_server tr_server_t;

enum { TR_MAX_PLUGINS = 16 };

// Zeros give the defaults.
typedef struct {
  const char *listen;          // "HOST:PORT". Port 0 picks a free one. Default: no port.
  const tr_tls_t *tls;         // Borrowed. Default: plaintext.
  bool has_plaintext_clients;  // Then only the links that this server dials use `tls`.
  bool owns_process;           // Then its memory limit also holds for all else that the process allocates.
  const char *http;            // "HOST:PORT". Beyond loopback it uses `tls`. Default: no HTTP.
  bool has_all_metrics;        // Its /metrics then covers all tasks.
  bool never_polls;            // Its network thread then sleeps whenever it has nothing to do.
  tr_device_options_t device;
  tr_schedule_options_t schedule;
  tr_link_options_t links;
  const char *plugins[TR_MAX_PLUGINS];  // Paths, up to the first NULL.
  tr_master_limits_t limits;
  tr_jobs_options_t jobs;
  int64_t orphan_timeout;  // As in tr_worker_options_t.

  // Where it has no TLS, it serves only its own user, root and these, up to a NULL; or everybody if it `is_insecure`.
  const char *const *allowed_users;
  bool is_insecure;

  tr_local_server_t *local_servers;  // As in tr_dialer_t.
} tr_server_options_t;

// Binds the port, and serves nothing yet.
tr_status_t tr_server_create(const tr_server_options_t *options, tr_server_t **out_server);

// For a list of the servers in this process. Borrows `address`.
tr_local_server_t tr_server_as_local(const tr_server_t *server, const char *address);

int tr_server_port(const tr_server_t *server);

// Once it is started: where it listens, with the port that it really has; or without a port, its address in the
// cluster.
const char *tr_server_address(const tr_server_t *server);

// Serves as a master for the cluster, and as `task`, such as "ps:0", unless that is NULL.
tr_status_t tr_server_start(tr_server_t *server, const char *cluster_spec, const char *task);

// Ends its steps and calls, and makes no new ones. Servers that are local to each other must all be stopped before the
// first is destroyed.
void tr_server_stop(tr_server_t *server);

// Stops it, and frees the port. It waits for kernels that are running.
void tr_server_destroy(tr_server_t *server);

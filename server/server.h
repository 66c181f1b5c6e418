// A server assembles a device, a master, a worker and the other services behind one port. Several servers may live in
// one process.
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
  bool has_plaintext_clients;  // The port takes plaintext, and `tls` is used only for the links that the server dials.
  // The memory limit covers all of the process's heap, the descriptor limit is raised, and the server may have several
  // network threads.
  bool owns_process;
  const char *http;      // "HOST:PORT" for HTTP, which uses `tls` beyond loopback. Default: no HTTP.
  bool has_all_metrics;  // /metrics covers all tasks, and not only this server.
  bool never_polls;      // Network threads sleep whenever they have nothing to do.
  tr_device_options_t device;
  tr_schedule_options_t schedule;
  tr_link_options_t links;
  const char *plugins[TR_MAX_PLUGINS];  // Paths of plugins, up to the first NULL.
  tr_master_limits_t limits;
  tr_jobs_options_t jobs;
  int64_t orphan_timeout;  // See tr_worker_options_t.

  // Without TLS, the server serves only its own user, root and the users in this list, which ends with NULL.
  const char *const *allowed_users;
  bool is_insecure;  // Serves everybody, even without TLS.

  tr_local_server_t *local_servers;  // The servers that it reaches in memory; see tr_dialer_t.
} tr_server_options_t;

// Binds the port. The server serves nothing until tr_server_start.
tr_status_t tr_server_create(const tr_server_options_t *options, tr_server_t **out_server);

// Makes the server's entry for a list of `local_servers`, under the name `address`, which it borrows.
tr_local_server_t tr_server_as_local(const tr_server_t *server, const char *address);

int tr_server_port(const tr_server_t *server);

// Valid only after tr_server_start.
tr_master_t *tr_server_master(const tr_server_t *server);

// Returns the address that the server listens on, with the actual port. For a server without a port, returns its
// address in the cluster. Valid only after tr_server_start.
const char *tr_server_address(const tr_server_t *server);

// Starts serving as a master for the cluster. Unless `task` is NULL, the server is also that task of the cluster, such
// as "ps:0".
tr_status_t tr_server_start(tr_server_t *server, const char *cluster_spec, const char *task);

// Ends the server's steps and calls, and makes it start no new ones. Servers that are in each other's `local_servers`
// must all be stopped before any of them is destroyed.
void tr_server_stop(tr_server_t *server);

// Stops the server, waits for the kernels that are running, and frees the port.
void tr_server_destroy(tr_server_t *server);

// One Tryst process's services on one port. Several servers may live in one process.
#pragma once

#include "device/device.h"
#include "executor/policy.h"
#include "master/master.h"
#include "rpc/links.h"

typedef struct tr_server tr_server_t;

enum { TR_MAX_PLUGINS = 16 };

// Zeros give the defaults.
typedef struct {
  const char *listen;          // "HOST:PORT". Port 0 picks a free one.
  const tr_tls_t *tls;         // Borrowed. Default: plaintext.
  bool has_plaintext_clients;  // Then only the links that this server dials use `tls`.
  tr_device_options_t device;
  tr_schedule_options_t schedule;
  tr_link_options_t links;
  const char *plugins[TR_MAX_PLUGINS];  // Paths, up to the first NULL.
  tr_master_limits_t limits;
  int64_t orphan_timeout;  // As in tr_worker_options_t.
} tr_server_options_t;

// Binds the port, and serves nothing yet.
tr_status_t tr_server_create(const tr_server_options_t *options, tr_server_t **out_server);

int tr_server_port(const tr_server_t *server);

// Serves as a master for the cluster, and as `task`, such as "ps:0", unless that is NULL.
tr_status_t tr_server_start(tr_server_t *server, const char *cluster_spec, const char *task);

// Ends all steps with UNAVAILABLE and frees the port. It waits for kernels that are running.
void tr_server_destroy(tr_server_t *server);

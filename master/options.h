// What a master is created with. The options never change afterwards, so all of the master's modules read them freely.
#pragma once

#include "base/env.h"
#include "graph/cluster.h"
#include "graph/op.h"
#include "rpc/link/links.h"

// Zeros give the defaults.
typedef struct {
  int64_t session_timeout;  // How long a client's session may go unused.
  int64_t max_sessions;
  int64_t max_steps;  // In flight, over all sessions.
  int64_t max_request_size;
} tr_master_limits_t;

// All that this points to outlives the master.
typedef struct {
  const char *cluster_spec;
  const tr_cluster_t *cluster;
  int32_t own_task;      // A position in the cluster, or -1 if the master is no task of it.
  uint64_t incarnation;  // Of the device of the master's own task.
  const tr_ops_t *ops;
  const tr_env_t *env;
  tr_links_t *links;
  tr_memory_t *memory;                 // For feeds, fetches and requests to tasks.
  void (*trim_memory)(void *context);  // Optional. Called on any thread, each time that a session has been freed.
  void *trim_context;
  tr_master_limits_t limits;
} tr_master_options_t;

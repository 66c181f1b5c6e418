// Creates and deletes a master's session on stock tasks, where TensorFlow calls it a worker session.
#pragma once

#include "master/tf_compat/request.h"
#include "proto/config.pb-c.h"
#include "proto/graph.pb-c.h"
#include "rpc/link/links.h"

// What talking to stock tasks needs to know of a session. It never changes, and all that it points to is borrowed.
typedef struct {
  tr_links_t *links;
  tr_memory_t *memory;  // For fetched tensors.
  const char *handle;
  const Tensorflow__ConfigProto *config;
  Tensorflow__VersionDef *versions;  // Of the session's first GraphDef, or NULL.
  const tr_cluster_t *cluster;
  bool is_propagated;            // The cluster comes from the config's `cluster_def`.
  const tr_task_t *master_task;  // NULL if the master is no task of the cluster.
  uint64_t master_incarnation;
} tr_stock_session_t;

// Builds the CreateWorkerSession request for the task at this position in the session's cluster.
tr_stock_request_t tr_stock_create_session(const tr_stock_session_t *session, int32_t task);

// Sends DeleteWorkerSession, and ignores the answer.
void tr_stock_delete_session(const tr_stock_session_t *session, int32_t task);

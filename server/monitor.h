// Serves tryst.v1.Monitor, and collects the status of this process and of the cluster's other tasks. Thread-safe.
#pragma once

#include "master/master.h"
#include "monitor/report.h"
#include "rpc/grpc/async_client.h"
#include "services/jobs/jobs.h"

typedef struct tr_monitor tr_monitor_t;

// Everything that the options point to must stay valid until tr_monitor_stop has returned.
typedef struct {
  const tr_cluster_t *cluster;
  const tr_task_t *own_task;  // NULL in a master without a device.
  tr_async_client_t *async_client;
  tr_master_t *master;
  tr_jobs_t *jobs;
  void (*describe)(void *context, tr_report_t *report);  // Adds the reports of this process's modules.
  void *context;                                         // Passed to `describe`.
} tr_monitor_options_t;

// Adds the service's methods to the listener.
tr_status_t tr_monitor_create(const tr_monitor_options_t *options, tr_listener_t *listener, tr_monitor_t **out_monitor);

typedef enum {
  TR_MONITOR_OWN_TASK,    // Only this process.
  TR_MONITOR_ALL_TASKS,   // This process and every task of the cluster.
  TR_MONITOR_EVERYTHING,  // All tasks, and this process's jobs and timeline.
} tr_monitor_scope_t;

// Collects the status, which lives in `arena`. Blocks for at most two seconds.
tr_status_t tr_monitor_get_status(tr_monitor_t *monitor, tr_monitor_scope_t scope, bool with_metrics, tr_arena_t *arena,
                                  Tryst__V1__ClusterStatus **out_status);

// Refuses new requests for the cluster's status, cancels those that are under way, and waits for them.
void tr_monitor_stop(tr_monitor_t *monitor);

// Call this only after all of the service's calls have been answered.
void tr_monitor_destroy(tr_monitor_t *monitor);

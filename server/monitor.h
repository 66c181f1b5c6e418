// Serves tryst.v1.Monitor, and finds out what the whole cluster is doing. Thread-safe.
#pragma once

#include "master/master.h"
#include "monitor/report.h"
#include "rpc/grpc/unary.h"
#include "services/jobs/jobs.h"

typedef struct tr_monitor tr_monitor_t;

// All that this points to outlives the monitor's stop.
typedef struct {
  const tr_cluster_t *cluster;
  const tr_task_t *own_task;  // NULL in a master without a device.
  tr_async_client_t *async_client;
  tr_master_t *master;
  tr_jobs_t *jobs;
  void (*describe)(void *context, tr_report_t *report);  // Adds what the modules of this process report.
  void *context;
} tr_monitor_options_t;

// Adds the service's methods to the listener.
tr_status_t tr_monitor_create(const tr_monitor_options_t *options, tr_listener_t *listener, tr_monitor_t **out_monitor);

typedef enum {
  TR_MONITOR_OWN_TASK,
  TR_MONITOR_ALL_TASKS,
  TR_MONITOR_EVERYTHING,  // With jobs and a timeline.
} tr_monitor_scope_t;

// Blocks, for two seconds at most. The status lives in `arena`.
tr_status_t tr_monitor_get_status(tr_monitor_t *monitor, tr_monitor_scope_t scope, bool with_metrics, tr_arena_t *arena,
                                  Tryst__V1__ClusterStatus **out_status);

// Refuses new surveys, and ends and awaits those that are under way.
void tr_monitor_stop(tr_monitor_t *monitor);

// Once its calls are answered.
void tr_monitor_destroy(tr_monitor_t *monitor);

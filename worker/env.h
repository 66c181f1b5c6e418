// What all sessions of a task share: its settings, its resources, and the services below the worker. No field changes
// after tr_worker_env_init, and each service has its own lock.
#pragma once

#include "executor/services.h"
#include "rendezvous/pull.h"
#include "rendezvous/pull_server.h"
#include "worker/activity.h"
#include "worker/options.h"

typedef struct {
  tr_worker_options_t options;  // With the defaults filled in.
  uint64_t incarnation;         // Of the task's device.
  tr_resources_t *resources;    // For the sessions that are not isolated.
  tr_activity_t *activity;
  tr_collectives_t *collectives;
  tr_global_rendezvous_t *global_rendezvous;
  tr_pull_tables_t *pull_tables;
  tr_pull_server_t *pull_server;
  tr_puller_t *puller;
} tr_worker_env_t;

// No link may be open yet. Call tr_worker_env_deinit whatever the result.
tr_status_t tr_worker_env_init(tr_worker_env_t *env, const tr_worker_options_t *options);
void tr_worker_env_deinit(tr_worker_env_t *env);

// Clears the named containers of resources, or the default one if `count` is zero. It also empties the global
// rendezvous, and forgets collective groups.
void tr_worker_env_reset(const tr_worker_env_t *env, char *const *containers, size_t count);

void tr_worker_env_report(const tr_worker_env_t *env, tr_report_t *report);

static inline tr_timers_t *tr_worker_env_timers(const tr_worker_env_t *env) { return env->options.device->env->timers; }

// The settings of a task, whether it is a process or embedded in one.
#pragma once

#include "server/flags.h"
#include "server/server.h"

extern const tr_flag_t tr_server_flags[];
extern const tr_flag_t tr_job_server_flags[];  // These are not for the tasks that a master starts.

#define TR_HTTP_FLAG \
  { "http", "HOST:PORT", "serve the status page, /metrics and /healthz there", 0 }

// Reads `tr_server_flags`, and --listen if the command has it. The options borrow from the arguments.
tr_status_t tr_server_options_from_flags(const tr_arguments_t *arguments, tr_server_options_t *out_options);

// As tr_flag_duration, but refuses one that is too short to be a timeout.
tr_status_t tr_flag_timeout(const tr_arguments_t *arguments, const char *name, int64_t *nanos);

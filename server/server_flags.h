// The flags that configure a server, whether it is a process or embedded in one, and their conversion to
// tr_server_options_t. The flags for TLS and access are in server/security.h.
#pragma once

#include "server/arguments.h"
#include "server/server.h"

extern const tr_flag_t tr_server_flags[];

// The flags of the job service. A master does not pass them on to the tasks that it starts.
extern const tr_flag_t tr_job_server_flags[];

#define TR_HTTP_FLAG \
  { "http", "HOST:PORT", "serve the status page, /metrics and /healthz there", 0 }

// Reads `tr_server_flags`, and also `tr_job_server_flags`, --listen and --http if the command has them. The log flags
// take effect at once, for the whole process. The options borrow from the arguments.
tr_status_t tr_server_options_from_flags(const tr_arguments_t *arguments, tr_server_options_t *out_options);

// Works like tr_flag_duration, but refuses a duration under 10 ms.
tr_status_t tr_flag_timeout(const tr_arguments_t *arguments, const char *name, int64_t *nanos);

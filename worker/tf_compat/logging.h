// Serves the Logging method. While a stock master has logging on, each step keeps a log of the tensors that it pulls
// from other tasks, and the master fetches that log for its timeline. Thread-safe.
#pragma once

#include "rpc/grpc/request.h"
#include "worker/env.h"

// The fields are private.
typedef struct {
  tr_pull_observer_t observer;
  const tr_worker_env_t *env;
  tr_mutex_t mutex;  // Guards `enabled_count`, and changes of the observer's flag.
  int enabled_count;
} tr_pull_logging_t;

// Call this before the first pull. `logging` must stay in place until the last pull has ended. Borrows `env`.
void tr_pull_logging_init(tr_pull_logging_t *logging, const tr_worker_env_t *env);

// Answers the request, unless it fails.
tr_status_t tr_pull_logging_serve(tr_pull_logging_t *logging, tr_request_t *request);

// Gives worker/tf_compat/ the modules of a worker that it builds on.
#pragma once

#include "worker/partition_table.h"

struct tr_worker;

// They live as long as the worker.
typedef struct {
  const tr_worker_env_t *env;
  tr_session_table_t *sessions;
  tr_partition_table_t *partitions;
} tr_worker_modules_t;

tr_worker_modules_t tr_worker_modules(struct tr_worker *worker);

// Remembers the ids of recent RunGraph and RecvTensor calls, so that a call that gRPC has sent twice acts only once.
// Thread-safe.
#pragma once

#include "base/recent.h"
#include "base/status.h"
#include "base/sync.h"

// The fields are private.
typedef struct {
  const char *task_name;
  tr_mutex_t mutex;  // Guards `recent`.
  tr_recent_t recent;
} tr_request_ids_t;

// Borrows `task_name`.
void tr_request_ids_init(tr_request_ids_t *ids, const char *task_name);
void tr_request_ids_deinit(tr_request_ids_t *ids);

// Fails with ABORTED if the id has been claimed before. Zero stands for a request without an id, and always succeeds.
tr_status_t tr_request_ids_claim(tr_request_ids_t *ids, int64_t id);

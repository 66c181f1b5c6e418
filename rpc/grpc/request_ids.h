// Remembers the ids of the last 10,000 requests, so that one that arrives twice acts only once. Thread-safe.
#pragma once

#include "base/recent.h"
#include "base/status.h"
#include "base/sync.h"

// The fields are private.
typedef struct {
  const char *server_name;
  tr_mutex_t mutex;  // Guards `recent`.
  tr_recent_t recent;
} tr_request_ids_t;

// Borrows `server_name`, which is for messages.
void tr_request_ids_init(tr_request_ids_t *ids, const char *server_name);
void tr_request_ids_deinit(tr_request_ids_t *ids);

// Fails with ABORTED if the id has been claimed before. Zero stands for a request without an id, and always succeeds.
tr_status_t tr_request_ids_claim(tr_request_ids_t *ids, int64_t id);

// Remembers the ids of a master's latest requests, so that a request that arrives twice is run only once. Thread-safe.
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef struct tr_request_ids tr_request_ids_t;

tr_status_t tr_request_ids_create(tr_request_ids_t **out_ids);
void tr_request_ids_destroy(tr_request_ids_t *ids);

// Fails with ABORTED if `id` is among the last 10,000. Zero means that the request has no id, and always passes.
tr_status_t tr_request_ids_add(tr_request_ids_t *ids, int64_t id);

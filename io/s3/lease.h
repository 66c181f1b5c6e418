// A lease is an object that names its owner, who rewrites it from a thread of its own. Every write is conditional on
// the version that the writer saw last, so the lease has one holder at a time. Its age is told by the store's clock
// alone. Thread-safe.
#pragma once

#include "io/s3/objects.h"

typedef struct tr_s3_lease tr_s3_lease_t;

// Takes the lease if it is free, has not been renewed for `seconds`, or belongs to `owner` already. Otherwise returns
// ABORTED. Returns FAILED_PRECONDITION if the store ignores conditions.
tr_status_t tr_s3_lease_acquire(tr_wait_limit_t limit, const char *path, const char *owner, int seconds,
                                tr_s3_lease_t **out_lease);

// Returns ABORTED if another holder has taken the lease.
tr_status_t tr_s3_lease_renew(tr_wait_limit_t limit, tr_s3_lease_t *lease);

// Frees the lease for others, unless it has been lost. That waits for the store, for a few seconds at most.
void tr_s3_lease_release(tr_s3_lease_t *lease);

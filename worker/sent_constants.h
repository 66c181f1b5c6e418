// The large constants that a session's master has sent, by their numbers, so that it need not send them again for each
// partition. Start from a zeroed one. Thread-safe.
#pragma once

#include "base/sync.h"
#include "device/constants.h"
#include "proto/link.pb-c.h"

typedef struct {
  tr_mutex_t mutex;  // Guards `by_number`.
  tr_table_t by_number;
} tr_sent_constants_t;

void tr_sent_constants_deinit(tr_sent_constants_t *sent);

// Keeps the constants that come with the message, and fills in those that the master has left out. The message's graph
// then borrows their contents from `sent`.
tr_status_t tr_sent_constants_resolve(tr_sent_constants_t *sent, tr_constants_t *pool,
                                      const Tryst__V1__RegisterPartition *message);

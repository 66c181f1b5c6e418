// Runs requests in the background, first in first out. The threads start when they are needed, and end when they have
// been idle for a while. Thread-safe.
#pragma once

#include "io/s3/http.h"
#include "tensor/memory.h"

// The caller owns this, and keeps it in place from tr_transfer_start until tr_transfer_end. A zeroed transfer is idle.
// Its fields are private.
typedef struct tr_transfer {
  tr_status_t (*run)(struct tr_transfer *transfer, tr_wait_limit_t limit);
  tr_list_t link;
  enum { TR_TRANSFER_IDLE, TR_TRANSFER_QUEUED, TR_TRANSFER_RUNNING, TR_TRANSFER_DONE } state;
  tr_cancel_t cancel;
  tr_condition_t done;
  tr_status_t status;
} tr_transfer_t;

// Arranges for `run` to be called. The transfer must be idle.
void tr_transfer_start(tr_transfer_t *transfer, tr_status_t (*run)(tr_transfer_t *transfer, tr_wait_limit_t limit));

// Returns a copy of the transfer's status once it is done, or OK if it is idle. If `limit` is reached first, the
// transfer goes on.
tr_status_t tr_transfer_wait(tr_transfer_t *transfer, tr_wait_limit_t limit);

// Asks a transfer to stop. Cancel all of a group before ending any, so that they stop side by side.
void tr_transfer_cancel(tr_transfer_t *transfer);

// Cancels a transfer, waits the moment until it has stopped, and leaves it idle.
void tr_transfer_end(tr_transfer_t *transfer);

// Whether the budget can spare `size` bytes for a buffer that would only make transfers faster. `memory` may be NULL.
bool tr_transfer_may_buffer(const tr_memory_t *memory, size_t size);

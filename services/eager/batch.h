// Runs the items of one request in order.
//
// An item starts on the thread that has finished the previous item, or has read the request. That is the network thread
// only while the work is cheap: compilations and expensive kernels move on to the host streams.
#pragma once

#include "services/eager/context_table.h"
#include "services/eager/operation.h"

// Reference-counted.
typedef struct tr_eager_batch {
  tr_object_t object;
  tr_arena_t arena;                             // For the request and the response.
  Tensorflow__Eager__EnqueueResponse response;  // For `done` to read.

  // The caller sets these fields before it starts the batch:
  Tensorflow__Eager__QueueItem **items;
  size_t item_count;
  const Tensorflow__Eager__RunComponentFunctionRequest *component;  // The request that the only item is from, or NULL.
  tr_status_t *kept_error;  // Where a streaming RPC keeps the error of an op without outputs. NULL for a unary RPC.
  void (*done)(struct tr_eager_batch *batch, tr_status_t status);  // Consumes `status`.
  void *owner;                                                     // For `done` to use.

  // Private:
  tr_eager_context_t *context;
  tr_list_t queue_link;
  bool is_queued;
  tr_cancel_t cancel;  // Fires when the RPC is cancelled or the context is closed.
  tr_cancel_t *rpc_cancel;
  tr_watch_t on_rpc_cancel;
  tr_watch_t on_closing;
  tr_work_t work;
  size_t position;
  tr_eager_operation_t operation;
  tr_status_t operation_status;
} tr_eager_batch_t;

// Returns NULL if there is no memory.
tr_eager_batch_t *tr_eager_batch_create(void);

static inline void tr_eager_batch_release(tr_eager_batch_t **batch) { tr_release((tr_object_t *)*batch); }
#define TR_AUTO_BATCH TR_CLEANUP(tr_eager_batch_release) tr_eager_batch_t

// Unless this fails, it calls `done` exactly once, on any thread, perhaps before it returns. Until then the caller
// keeps `cancel` alive. The first item that fails ends the batch, unless its error is kept for later.
tr_status_t tr_eager_batch_start(tr_eager_batch_t *batch, tr_context_table_t *contexts, uint64_t context_id,
                                 tr_cancel_t *cancel);

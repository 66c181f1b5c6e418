// Runs the items of a request in order.
//
// An item starts on the thread that has finished the one before, or has read the request. That is the network thread
// only while the work is cheap: compilations and expensive kernels move on to the host streams.
#pragma once

#include "services/eager/operation.h"

// The items of one request. Counted.
typedef struct tr_eager_batch {
  tr_object_t object;
  tr_arena_t arena;  // For the request and the response.
  tr_cancel_t cancel;
  Tensorflow__Eager__EnqueueResponse response;

  // Set before the start.
  Tensorflow__Eager__QueueItem **items;
  size_t item_count;
  const Tensorflow__Eager__RunComponentFunctionRequest *component;  // Optional: the request that the one item is from.
  tr_status_t *kept_failure;                                        // Optional: that of a stream, as in tr_line_t.
  void (*done)(struct tr_eager_batch *batch, tr_status_t status);   // Consumes `status`.
  void *owner;

  tr_eager_context_t *context;  // The rest is private.
  tr_list_t place_in_line;
  bool is_in_line;
  tr_watch_t on_closing;
  tr_watch_t on_cancel;
  tr_cancel_t *outer_cancel;
  tr_work_t work;
  size_t position;
  tr_eager_call_t call;
  tr_status_t call_status;
} tr_eager_batch_t;

// NULL if there is no memory.
tr_eager_batch_t *tr_eager_batch_create(void);

static inline void tr_eager_batch_release(tr_eager_batch_t **batch) { tr_release((tr_object_t *)*batch); }
#define TR_AUTO_BATCH TR_CLEANUP(tr_eager_batch_release) tr_eager_batch_t

// Unless it fails, it calls `done` exactly once, on any thread, perhaps before it returns. Until then the caller keeps
// `cancel` alive. The first item that fails ends the batch.
tr_status_t tr_eager_batch_start(tr_eager_batch_t *batch, tr_eager_t *eager, uint64_t context_id, tr_cancel_t *cancel);

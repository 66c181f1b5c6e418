// Orders the unary requests of an asynchronous context, so that one runs at a time. Thread-safe.
//
// This is not a host stream, because it has no thread. An operation may wait for long without using one, and each
// request starts on the thread that has read it or has finished the previous request.
#pragma once

#include "base/list.h"
#include "base/status.h"
#include "base/sync.h"

typedef struct {
  // The error of an op that had no output to carry it. It is kept until the client waits for the queue. Only the
  // request at the front of the queue may use this field.
  tr_status_t kept_error;

  // Private:
  tr_mutex_t mutex;    // Guards `requests`.
  tr_list_t requests;  // The request at the front is running.
} tr_eager_queue_t;

void tr_eager_queue_init(tr_eager_queue_t *queue);
void tr_eager_queue_deinit(tr_eager_queue_t *queue);

// Appends a request. Returns true if it is at the front, in which case the caller must start it.
bool tr_eager_queue_push(tr_eager_queue_t *queue, tr_list_t *request);

// Removes the request at the front. Returns the next request, which the caller must start, or NULL.
tr_list_t *tr_eager_queue_pop(tr_eager_queue_t *queue);

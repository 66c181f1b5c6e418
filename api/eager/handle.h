// A handle stands for a tensor that one of the context's tasks keeps, or that a queued op will make. Thread-safe.
#pragma once

#include "api/eager/remote_tensor.h"

// Reference-counted. The program has one reference, and each op that makes or uses the handle has one.
struct tryst_handle {
  tr_object_t object;
  tryst_context_t *context;
  tr_eager_client_t *client;
  tr_dtype_t dtype;

  // The op that makes the handle sets these fields. They are constant once the handle is ready:
  tr_remote_tensor_t tensor;
  int rank;
  int64_t *dims;
  tr_status_t failure;

  // Private:
  tr_mutex_t mutex;  // Guards `is_pending` and `mirrors`.
  tr_condition_t ready;
  bool is_pending;
  tr_buf_t mirrors;  // Of tr_remote_tensor_t: the copies on other tasks.
};

// Returns NULL if there is no memory. The handle counts as ready, so no other thread may see it until its op has run
// or has called tr_handle_set_pending.
tryst_handle_t *tr_handle_new(tryst_context_t *context, tr_eager_client_t *client, tr_dtype_t dtype);

tr_status_t tr_handle_set_shape(tryst_handle_t *handle, tr_shape_t shape);

// Marks the handle as the output of a queued op. No other thread may have the handle yet.
void tr_handle_set_pending(tryst_handle_t *handle);

// Wakes the threads that wait for a pending handle. Consumes `status`, which is how its op has ended.
void tr_handle_set_ready(tryst_handle_t *handle, tr_status_t status);

// Returns whether the handle has a copy of its tensor on this task. If it has none, `*out_mirror` stays as it is.
bool tr_handle_find_mirror(tryst_handle_t *handle, int32_t task, tr_remote_tensor_t *out_mirror);

// Returns whether the handle now owns the copy. It does not if another thread has added a copy on the same task first,
// or if there is no memory.
bool tr_handle_add_mirror(tryst_handle_t *handle, tr_remote_tensor_t mirror);

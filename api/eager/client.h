// The client of EagerService through which an eager context reaches its tasks, including the local one. Thread-safe.
//
// The calls block unless they say otherwise, and their errors name the task.
#pragma once

#include "api/eager/options.h"
#include "graph/cluster.h"
#include "rpc/grpc/async_client.h"
#include "services/eager/enqueue_request.h"

// Start from a zeroed struct.
typedef struct {
  // tr_eager_client_connect sets these fields, and they never change:
  const tr_cluster_t *cluster;
  int32_t local_task;
  uint64_t context_id;
  const char **devices;    // The name of each task's device, and then NULL.
  uint64_t *incarnations;  // The incarnation of each task's device.

  tr_cancel_t closing;  // The owner fires this to end the calls in progress, and to refuse new ones.

  // Private:
  tr_arena_t arena;
  tr_context_options_t options;
  int32_t created_count;  // The tasks before this position may have the context.
  tr_event_loop_t *loop;
  tr_timers_t *timers;
  tr_async_client_t *rpc_client;
  tr_timer_t keep_alive;
  _Atomic int64_t last_op_id;
} tr_eager_client_t;

// Everything that these fields point to must outlive the client.
typedef struct {
  const tr_cluster_t *cluster;
  int32_t local_task;
  tr_dialer_t dialer;
  int64_t silence_timeout;  // How long a task may be silent during a call. Zero gives the default.
  tr_context_options_t options;
} tr_eager_client_spec_t;

// Creates the context on every task, and keeps it alive there. Call tr_eager_client_deinit whatever the result.
tr_status_t tr_eager_client_connect(tr_eager_client_t *client, const tr_eager_client_spec_t *spec, int64_t deadline);

// Closes the context on every task. `closing` must have fired, and no call may be in progress.
void tr_eager_client_deinit(tr_eager_client_t *client);

// Returns an id that no other op of the context has. It is never zero.
int64_t tr_eager_client_new_op_id(tr_eager_client_t *client);

// Registers the function on every task.
tr_status_t tr_eager_client_register(tr_eager_client_t *client, const Tensorflow__FunctionDef *function,
                                     int64_t deadline);

// Sends the request to a task, and gives the response to its item. The response lives in `arena`.
tr_status_t tr_eager_client_enqueue(tr_eager_client_t *client, int32_t task, const tr_one_item_request_t *enqueue,
                                    int64_t deadline, tr_arena_t *arena,
                                    Tensorflow__Eager__QueueResponse **out_response);

// Sends the request to a task, and does not wait for the response. Does nothing once `closing` has fired.
void tr_eager_client_notify(tr_eager_client_t *client, int32_t task, const tr_one_item_request_t *enqueue);

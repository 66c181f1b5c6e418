// One WorkerService request to a stock task, which is a task that TensorFlow's own server runs. A request is built
// first and started later, because the master may have to find out in between whether the task is a stock one.
#pragma once

#include "graph/cluster.h"
#include "rpc/grpc/async_client.h"

// A zeroed one stands for no request. It may be copied to another place until it is started.
typedef struct tr_stock_request {
  const char *method;
  tr_rope_t body;
  // Optional. Reads the response, on the network thread.
  tr_status_t (*read)(struct tr_stock_request *request, tr_reader_t response);
  void *context;  // For `read`.

  uint64_t incarnation;   // Set by a GetStatus request that succeeds.
  uint64_t memory_limit;  // Set by a GetStatus request that succeeds.

  // Set by tr_stock_request_start.
  const tr_task_t *task;
  void (*done)(struct tr_stock_request *request, tr_status_t status);
  tr_unary_t call;
} tr_stock_request_t;

// Encodes `message`. If there is no memory for that, the request fails when it is started.
tr_stock_request_t tr_stock_request(const char *method, const void *message);

// Asks for the incarnation and the memory limit of the task's CPU device. With `checks_name`, the request fails if the
// process was started as another task. A process keeps its devices' names even if a session gives it another name.
tr_stock_request_t tr_stock_get_status(bool checks_name);

// Clears the named resource containers, or the default one if there are none.
tr_stock_request_t tr_stock_cleanup_all(char **containers, size_t count);

// Never blocks. Calls `done` exactly once, perhaps before it returns, and `done` consumes its status. The caller keeps
// `request` and `task` alive until then.
void tr_stock_request_start(tr_stock_request_t *request, tr_async_client_t *client, const tr_task_t *task,
                            void (*done)(tr_stock_request_t *request, tr_status_t status));

// Frees a request that has ended or was never started.
void tr_stock_request_deinit(tr_stock_request_t *request);

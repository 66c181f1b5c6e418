// What the tests of faults share: a graph whose steps can be watched from outside, and MasterService's raw calls.
#pragma once

#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "proto/master.pb-c.h"
#include "rpc/grpc/channel.h"
#include "tests/cluster/relay.h"
#include "tests/support/process.h"

#define TEST_TIMEOUT (30 * TR_SECOND)
#define PS_0 "/job:ps/replica:0/task:0"
#define PS_1 "/job:ps/replica:0/task:1"
#define WORKER_1 "/job:worker/replica:0/task:1"
#define FLAGS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Its teardown also frees the clients and relays that the functions below make.
#define fault_test(test) cmocka_unit_test_teardown(test, clean_up_faults)
int clean_up_faults(void **state);

#define EVENTUALLY(condition)                                                      \
  for (int64_t limit_ = tr_now() + TEST_TIMEOUT; !(condition); poll(NULL, 0, 5)) { \
    if (tr_now() > limit_) fail_msg("never true: %s", #condition);                 \
  }

// Consumes `status`.
tr_code_t code_of(tr_status_t status);

// Starts a master without a device, and gives its address.
const char *start_master(const test_cluster_t *cluster, const char *const *flags, test_process_t **out_process);

// Starts a task on another port, and a relay at its address in the spec.
test_relay_t *start_task_behind_relay(test_cluster_t *cluster, int task, const char *const *flags);

// Returns once the process has stopped.
void freeze(const test_process_t *process);

// A connection, with at most one session and one step in the background.
typedef struct {
  tr_channel_t *channel;
  char handle[32];
  pthread_t thread;
  const char *background_node;  // NULL unless the thread is to be joined.
} client_t;

client_t *connect_client(const char *address);

// Drops the response.
tr_status_t call_master(const client_t *client, const char *method, const void *request, int64_t timeout);

tr_status_t try_open_graph(client_t *client, Tensorflow__GraphDef *graph);

// Opens a session with the shared graph, which faults.c explains, and with more lines of it.
tr_status_t try_open(client_t *client, const char *more_nodes);
client_t *open_client(const char *address, const char *more_nodes);
tr_status_t close_session(const client_t *client);

// `node` is an int32 scalar to fetch, or "^name" for a target.
typedef struct {
  const char *node;
  int64_t timeout;  // Zero for TEST_TIMEOUT.
  int64_t request_id;
  int32_t *out_value;
} step_t;

#define try_step(client, ...) try_step_with(client, (step_t){.node = __VA_ARGS__})
tr_status_t try_step_with(const client_t *client, step_t step);
int32_t run_step(const client_t *client, const char *node);

void start_step(client_t *client, const char *node);
tr_status_t finish_step(client_t *client);

// Starts `node`, which needs `take0` and `take1`, and returns when both hold what their queues had.
void start_waiting_step(client_t *client, const char *node);

// Waits until the task's dequeue has put its elements back. It asks over a connection of its own to `address`.
void await_step_stopped(const char *address, int ps_task);

// A worker on a fake clock, between a fake master and a fake second task. Nothing happens until the test makes it
// happen, and each function here returns only when the worker has done all that follows from it.
#pragma once

#include "proto/link.pb-c.h"
#include "tests/support/fake_peer.h"
#include "tests/support/support.h"
#include "worker/worker.h"

#define OWN_TASK "/job:ps/replica:0/task:0"
#define OTHER_TASK "/job:worker/replica:0/task:0"
#define OTHER_ADDRESS "other.invalid:1"
#define CLUSTER_SPEC "ps=own.invalid:1;worker=" OTHER_ADDRESS
#define ORPHAN_TIMEOUT (100 * TR_SECOND)

// The attrs of a _Send or a _Recv on an edge between two tasks.
#define EDGE(from, to) \
  " tensor_name='t' send_device_incarnation=1 send_device='" from "/device:CPU:0' recv_device='" to "/device:CPU:0'"

// A partition that fetches the tensor that the other task sends it on edge 1. `attrs` are added to the receive.
#define RELAY(attrs) \
  "in = _Recv() tensor_type=int32 _edge=1" attrs EDGE(OTHER_TASK, OWN_TASK) "\n" \
  "out = _Send(in) client_terminated=true _edge=0" EDGE(OWN_TASK, OWN_TASK) "\n"

enum { SESSION = 11, PARTITION = 12, STEP = 13 };

typedef struct {
  tr_env_t env;
  tr_cluster_t cluster;
  tr_device_t *device;
  test_network_t network;
  tr_worker_t *worker;
  test_peer_t *master;
  test_peer_t *other;
  tr_ops_t ops;
} fixture_t;

// The listener is not started, so that a test can add services first.
void fixture_init(fixture_t *f);

// Stops and destroys everything, and fails the test if any memory is left.
void fixture_deinit(fixture_t *f);

// Ends all threads. A test that has services of its own calls this, destroys them, and then calls fixture_destroy.
void fixture_stop(fixture_t *f);

// Destroys a stopped fixture, and fails the test if any memory is left.
void fixture_destroy(fixture_t *f);

// Waits until the worker's threads have nothing left to do.
void drain(fixture_t *f);

void advance(fixture_t *f, int64_t duration);
void send_from(fixture_t *f, test_peer_t *peer, tr_packet_t packet);
void lose(fixture_t *f, test_peer_t *peer);

// Sends a request from the master, and returns the status of its reply.
tr_status_t ask(fixture_t *f, const Tryst__V1__TaskRequest *request);

// Registers a graph, written as tests/support/graphs.h describes, as PARTITION of SESSION.
tr_status_t register_graph(fixture_t *f, const char *text);

// Starts PARTITION. A `timeout` of zero stands for none.
void start_step(fixture_t *f, uint64_t step, int64_t timeout);

// A vector that is large enough to have a buffer, so that losing it is a leak. Its first element is `number`.
tr_tensor_t make_tensor(int32_t number);

// Pushes a tensor from make_tensor from the other task on edge 1.
void push_tensor(fixture_t *f, uint64_t step, int32_t number);

// If the other task has got a pull for STEP, answers it with a tensor from make_tensor.
void answer_any_pull(fixture_t *f, int32_t number);

// Opens a session as an eager context does.
tr_worker_session_t *open_eager_session(fixture_t *f);

// Takes the oldest packet of this kind, and returns the status that it carries.
tr_status_t take_status(test_peer_t *peer, tr_packet_kind_t kind);

// Takes the oldest packet of this kind, and returns the first element of its tensor.
int64_t take_number(test_peer_t *peer, tr_packet_kind_t kind);

// Whether the worker still holds anything of the step, as a probe shows.
bool has_step(fixture_t *f, uint64_t step);

// How many runs have ended with this code, as the worker's metrics show.
int count_outcomes(fixture_t *f, tr_code_t code);

// How many runs have ended in all.
int count_all_outcomes(fixture_t *f);

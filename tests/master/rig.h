// A master that is no task itself, with a fake clock and two fake tasks, A and B. The test plays the tasks' parts, so
// everything but the building of partitions happens on the test's thread, in the order that the test chooses.
//
// The sessions' graph feeds `x` to A, computes `y` from it on A, and computes `z` from `y` on B.
#pragma once

#include "master/master.h"
#include "proto/link.pb-c.h"
#include "tests/support/fake_clock.h"
#include "tests/support/fake_peer.h"
#include "tests/support/gate.h"
#include "tests/support/support.h"
#include "worker/packets.h"

enum { A, B, TASK_COUNT };
#define NAME_A "/job:a/replica:0/task:0"
#define NAME_B "/job:b/replica:0/task:0"

typedef struct {
  tr_env_t env;
  tr_ops_t ops;
  tr_cluster_t cluster;
  test_network_t network;
  tr_master_options_t options;
  tr_master_t *master;  // NULL in a test that creates the master's modules itself.
  test_peer_t *peers[TASK_COUNT];
  tr_arena_t arena;
  Tensorflow__CreateSessionRequest session_request;
} rig_t;

extern rig_t rig;

// The signature that feeds `x` and fetches `z`, and so runs on both tasks.
extern const tr_prepared_graph_spec_t rig_spec;

// Set-up and teardown for cmocka. The teardown fails the test if any memory is still allocated.
int rig_set_up(void **state);
int rig_set_up_without_master(void **state);
int rig_tear_down(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

// Gives the task a new link, with no packets recorded.
void rig_reconnect(int task);

// Returns a new internal session.
tr_session_t *rig_open_session(void);

// Closes the session with CANCELLED, and releases it.
void rig_end_session(tr_session_t *session);

typedef struct {
  uint64_t id;
  Tryst__V1__TaskRequest *message;  // It lives in the rig's arena.
} rig_request_t;

// Waits until the blocking streams are idle, and takes the task's oldest request, which must be of this kind.
rig_request_t rig_take_request(int task, Tryst__V1__TaskRequest__RequestCase kind);
#define TAKE_REQUEST(task, kind) rig_take_request(task, TRYST__V1__TASK_REQUEST__REQUEST_##kind)

// Consumes `status`.
void rig_reply(int task, rig_request_t request, tr_status_t status);

// Lets both tasks accept the partitions that they have been sent.
void rig_accept_partitions(void);

void rig_send_fetch(int task, uint64_t step, uint64_t index, int32_t value);

// Consumes `status`.
void rig_send_finish(int task, uint64_t step, tr_status_t status);

// A run call that records how it has ended.
typedef struct {
  tr_run_call_t call;
  tr_feed_t feed;
  tr_cancel_t cancel;
  test_gate_t answered;
  int answer_count;
  tr_status_t status;
  int32_t fetched;           // The value of the last fetch that the call has asked for.
  int aborts_before_answer;  // How many aborts the master had tried to send by the time of the answer.
} rig_call_t;

// Makes a call that feeds `x` and asks for one fetch, without a deadline. The test may then change `call->call`.
void rig_call_init(rig_call_t *call);
void rig_call_deinit(rig_call_t *call);

// Checks that the call has been answered once, with this code, with `text` in its message, and with this task as its
// origin, or with none if `origin` is NULL.
bool rig_call_ended_with(const rig_call_t *call, tr_code_t code, const char *text, const char *origin);
#define assert_answer(call, ...) assert_true(rig_call_ended_with(call, __VA_ARGS__))

// Returns the master's status, which lives in the rig's arena.
Tryst__V1__TaskStatus *rig_status(void);

#include "tests/master/rig.h"

#include "kernels/registry.h"
#include "tests/support/graphs.h"

#define CLUSTER "a=127.0.0.1:1;b=127.0.0.1:2"

rig_t rig;

const tr_prepared_graph_spec_t rig_spec = {
    .signature = {.feeds = {(const char *const[]){"x"}, 1}, .fetches = {(const char *const[]){"z"}, 1}}};

void rig_reconnect(int task) {
  test_peer_destroy(rig.peers[task]);
  rig.peers[task] = test_peer_create(rig.network.links, rig.cluster.tasks.items[task].address);
}

int rig_set_up_without_master(void **state) {
  test_track_allocations(state);
  test_clock_install();
  rig = (rig_t){.session_request = TENSORFLOW__CREATE_SESSION_REQUEST__INIT};
  tr_memory_t *memory;
  assert_ok(tr_memory_create(1 << 30, &memory));
  assert_ok(tr_env_init(&rig.env));
  assert_ok(tr_ops_add_builtins(&rig.ops));
  assert_ok(tr_ops_add_standard_kernels(&rig.ops));
  assert_ok(tr_cluster_parse(CLUSTER, &rig.cluster));
  test_network_init(&rig.network, rig.env.timers, memory, NULL);
  rig.options =
      (tr_master_options_t){.cluster_spec = CLUSTER,
                            .cluster = &rig.cluster,
                            .own_task = -1,
                            .ops = &rig.ops,
                            .env = &rig.env,
                            .links = rig.network.links,
                            .memory = memory,
                            .limits = {.session_timeout = 100 * TR_SECOND, .max_sessions = 3, .max_steps = 3}};
  rig.session_request.graph_def = test_graph_def(&rig.arena,
                                                 "x = Placeholder() dtype=int32 @/job:a\n"
                                                 "y = Identity(x) @/job:a\n"
                                                 "z = Identity(y) @/job:b");
  for (int task = 0; task < TASK_COUNT; task++) rig_reconnect(task);
  return 0;
}

int rig_set_up(void **state) {
  rig_set_up_without_master(state);
  assert_ok(tr_master_create(&rig.options, rig.network.listener, &rig.master));
  return 0;
}

int rig_tear_down(void **state) {
  if (rig.master) tr_master_stop(rig.master);
  tr_listener_start(rig.network.listener);  // Only a listener that has started can be stopped.
  test_network_stop(&rig.network);
  tr_env_deinit(&rig.env);
  tr_master_destroy(rig.master);
  for (int task = 0; task < TASK_COUNT; task++) test_peer_destroy(rig.peers[task]);
  tr_links_destroy(rig.network.links);
  tr_memory_release(rig.options.memory);
  tr_cluster_deinit(&rig.cluster);
  tr_ops_deinit(&rig.ops);
  tr_arena_deinit(&rig.arena);
  test_clock_remove();
  return test_check_for_leaks(state);
}

tr_session_t *rig_open_session(void) {
  tr_session_t *session;
  assert_ok(tr_master_open_session(rig.master, &rig.session_request, (tr_session_options_t){0}, &session));
  return session;
}

void rig_end_session(tr_session_t *session) {
  tr_master_close_session(rig.master, session, tr_error(TR_CANCELLED, "the test has ended"));
  tr_session_release(&session);
}

rig_request_t rig_take_request(int task, Tryst__V1__TaskRequest__RequestCase kind) {
  tr_streams_drain(rig.env.blocking_streams);
  assert_true(test_peer_count(rig.peers[task], TR_PACKET_REQUEST) > 0);
  tr_packet_t packet = test_peer_take(rig.peers[task], TR_PACKET_REQUEST);
  rig_request_t request = {.id = packet.id};
  assert_ok(
      tr_message_unpack(&tryst__v1__task_request__descriptor, tr_packet_bytes(&packet), &rig.arena, &request.message));
  tr_packet_deinit(&packet);
  assert_int_equal(request.message->request_case, kind);
  return request;
}

void rig_reply(int task, rig_request_t request, tr_status_t status) {
  test_peer_send_status(rig.peers[task], (tr_packet_t){.kind = TR_PACKET_REPLY, .id = request.id}, status);
}

void rig_accept_partitions(void) {
  for (int task = 0; task < TASK_COUNT; task++) rig_reply(task, TAKE_REQUEST(task, REGISTER_PARTITION), TR_OK);
}

void rig_send_fetch(int task, uint64_t step, uint64_t index, int32_t value) {
  test_peer_send(rig.peers[task], (tr_packet_t){.kind = TR_PACKET_FETCH,
                                                .id = step,
                                                .fields = TR_MAKE_FIELDS(tensor, .key.edge = index),
                                                .payload = tr_tensor_scalar(TR_INT32, &value)});
}

void rig_send_finish(int task, uint64_t step, tr_status_t status) {
  test_peer_send_status(rig.peers[task], (tr_packet_t){.kind = TR_PACKET_FINISH, .id = step}, status);
}

static void record_answer(tr_run_call_t *run_call, tr_status_t status, const tr_step_results_t *results) {
  rig_call_t *call = TR_CONTAINER_OF(run_call, rig_call_t, call);
  call->answer_count++;
  tr_status_keep_first(&call->status, status);
  for (int32_t i = 0; !status && i < run_call->fetch_count; i++)
    call->fetched = (int32_t)tr_tensor_int(&results->fetches[run_call->fetches ? run_call->fetches[i] : i], 0);
  for (int task = 0; task < TASK_COUNT; task++) {
    call->aborts_before_answer +=
        test_peer_count(rig.peers[task], TR_PACKET_ABORT) + test_peer_count_refused(rig.peers[task], TR_PACKET_ABORT);
  }
  test_gate_open(&call->answered);
}

void rig_call_init(rig_call_t *call) {
  *call = (rig_call_t){.call = {.feeds = &call->feed,
                                .feed_count = 1,
                                .fetch_count = 1,
                                .cancel = &call->cancel,
                                .deadline = TR_NEVER,
                                .done = record_answer}};
  // A vector is allocated, unlike a scalar, so a reference that the master forgets to release shows as a leak.
  assert_ok(tr_tensor_create(rig.options.memory, TR_INT32, TR_SHAPE(64), &call->feed.value));
}

void rig_call_deinit(rig_call_t *call) {
  tr_tensor_release(&call->feed.value);
  tr_cancel_deinit(&call->cancel);
  tr_status_free(call->status);
}

bool rig_call_ended_with(const rig_call_t *call, tr_code_t code, const char *text, const char *origin) {
  const char *task = call->status ? tr_status_origin(call->status).task : NULL;
  const char *message = call->status ? tr_status_message(call->status) : "";
  bool is_expected = call->answer_count == 1 && tr_status_code(call->status) == code && strstr(message, text) &&
                     (task && origin ? strcmp(task, origin) == 0 : task == origin);
  if (!is_expected) {
    print_error("expected %s '%s' from %s, but got %d answers: %s '%s' from %s\n", tr_code_name(code), text,
                origin ? origin : "no task", call->answer_count, tr_code_name(tr_status_code(call->status)), message,
                task ? task : "no task");
  }
  return is_expected;
}

Tryst__V1__TaskStatus *rig_status(void) {
  tr_report_t report = {0};
  tr_master_report(rig.master, &report);
  Tryst__V1__TaskStatus *status;
  assert_ok(tr_report_finish(&report, &rig.arena, &status));
  return status;
}

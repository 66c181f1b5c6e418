// Orders of packets that a real master produces only by a race.
#include "tests/support/support.h"
#include "worker/worker.h"

static tr_env_t env;

typedef struct {
  tr_peer_t peer;
  tr_status_t verdict;  // Of the last step that finished.
} master_t;

static tr_status_t record(tr_peer_t *peer, tr_packet_t *packet) {
  if (packet->kind == TR_PACKET_FINISH) ((master_t *)peer)->verdict = tr_packet_status(packet);
  tr_packet_deinit(packet);
  return TR_OK;
}

static void an_abort_that_overtakes_its_start_keeps_the_step_from_starting(TR_UNUSED void **state) {
  static const tr_class_t type = {"master", NULL};
  master_t master = {.peer = {.address = "", .send = record}};
  tr_object_init(&master.peer.object, &type);
  tr_task_t task = {.job = "ps", .name = "ps:0", .device = "ps:0/cpu", .address = "127.0.0.1:1"};
  tr_worker_options_t options = {.task = &task};
  tr_worker_t *worker;
  assert_ok(tr_env_init(&env));
  assert_ok(tr_device_create(&env, (tr_device_options_t){.stream_count = 1}, &options.device));
  tr_event_loop_t *loop;
  tr_listener_t *listener;
  assert_ok(tr_event_loop_create(NULL, &loop));
  assert_ok(tr_listener_create(loop, "127.0.0.1:0", NULL, &listener));
  assert_ok(tr_links_create(loop, listener, options.device->env->timers, options.device->memory, NULL,
                            (tr_link_options_t){0}, &options.links));
  tr_listener_start(listener);
  assert_ok(tr_worker_create(&options, &worker));

  tr_dispatch(tr_links_dispatcher(options.links), &master.peer, &(tr_packet_t){.kind = TR_PACKET_ABORT, .id = 1});
  tr_dispatch(tr_links_dispatcher(options.links), &master.peer, &(tr_packet_t){.kind = TR_PACKET_TENSOR, .id = 1});
  tr_dispatch(tr_links_dispatcher(options.links), &master.peer, &(tr_packet_t){.kind = TR_PACKET_START, .id = 1});
  assert_fails(master.verdict, TR_ABORTED, "already ended");
  // Another step gets as far as looking for its partition.
  tr_dispatch(tr_links_dispatcher(options.links), &master.peer, &(tr_packet_t){.kind = TR_PACKET_START, .id = 2});
  assert_fails(master.verdict, TR_ABORTED, "lost this session");

  tr_links_close(options.links);
  tr_listener_stop(listener);
  tr_worker_stop(worker);
  tr_event_loop_drain(loop);
  tr_listener_destroy(listener);
  tr_event_loop_destroy(loop);
  tr_device_drain(options.device);
  tr_worker_destroy(worker);
  tr_links_destroy(options.links);
  tr_device_destroy(options.device);
  tr_env_deinit(&env);
}

int main(void) {
  const struct CMUnitTest tests[] = {leak_checked_test(an_abort_that_overtakes_its_start_keeps_the_step_from_starting)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

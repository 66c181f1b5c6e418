// One task's collective manager, with fake peers for the other members and a fake clock.
#include "worker/collective/collectives.h"

#include "tests/support/fake_clock.h"
#include "tests/support/support.h"
#include "worker/collective/packets.h"

enum { SIZE = 3, KEY = 5 };

typedef struct {
  tr_peer_t peer;
  tr_packet_t last[TR_MAX_PACKET_KINDS];  // The last packet of each kind that was sent to it.
} member_t;

typedef struct {
  tr_env_t env;
  tr_event_loop_t *loop;
  tr_links_t *links;
  tr_cluster_t cluster;
  member_t members[SIZE];
  tr_services_t services;
  tr_cancel_t cancel;
  tr_context_t context;
  tr_call_t call;
  tr_tensor_t output;
  int done_count;
  tr_status_t status;
} fixture_t;

static tr_status_t record_packet(tr_peer_t *peer, tr_packet_t *packet) {
  tr_packet_t *last = &((member_t *)peer)->last[packet->kind];
  tr_packet_deinit(last);
  *last = *packet;
  return TR_OK;
}

static void record_end(tr_call_t *call, tr_status_t status) {
  fixture_t *f = TR_CONTAINER_OF(call, fixture_t, call);
  f->done_count++;
  f->status = status;
}

static void set_up(fixture_t *f, int32_t own_rank) {
  static const tr_class_t type = {"fake member", NULL};
  *f = (fixture_t){0};
  test_clock_install();
  assert_ok(tr_env_init(&f->env));
  assert_ok(tr_device_create(&f->env, (tr_device_options_t){.stream_count = 1}, &f->context.device));
  assert_ok(tr_event_loop_create(NULL, &f->loop));
  assert_ok(tr_links_create(f->loop, NULL, f->env.timers, NULL, NULL, (tr_link_options_t){0}, &f->links));
  assert_ok(tr_cluster_parse("worker=127.0.0.1:1,127.0.0.1:2,127.0.0.1:3", &f->cluster));
  for (int rank = 0; rank < SIZE; rank++) {
    tr_peer_t *peer = &f->members[rank].peer;
    *peer = (tr_peer_t){.address = f->cluster.tasks.items[rank].address, .send = record_packet};
    tr_object_init(&peer->object, &type);
    assert_ok(tr_links_add_peer(f->links, peer));
  }
  f->services = (tr_services_t){.cluster = &f->cluster, .task = own_rank, .session = 1};
  assert_ok(tr_collectives_create(f->context.device, f->links, &f->services.collectives));
  f->context.cancel = &f->cancel;
  f->context.services = &f->services;
  f->call = (tr_call_t){.outputs = &f->output, .output_count = 1, .context = &f->context, .done = record_end};
}

static void tear_down(fixture_t *f) {
  tr_links_close(f->links);
  tr_event_loop_destroy(f->loop);
  tr_device_drain(f->context.device);
  tr_env_deinit(&f->env);
  tr_collectives_destroy(f->services.collectives);
  for (int rank = 0; rank < SIZE; rank++) {
    for (int kind = 0; kind < TR_MAX_PACKET_KINDS; kind++) tr_packet_deinit(&f->members[rank].last[kind]);
  }
  tr_tensor_release(&f->output);
  tr_links_destroy(f->links);
  tr_device_destroy(f->context.device);
  tr_cluster_deinit(&f->cluster);
  tr_cancel_deinit(&f->cancel);
  test_clock_remove();
}

static const char *name_of(const fixture_t *f, int rank) { return f->cluster.tasks.items[rank].name; }

// Consumes the packet.
static void deliver(fixture_t *f, int rank, tr_packet_t packet) {
  tr_dispatch(tr_links_dispatcher(f->links), &f->members[rank].peer, &packet);
  tr_packet_deinit(&packet);
}

static void announce(fixture_t *f, int rank) {
  tr_packet_t packet = {TR_PACKET_GROUP_DISCOVER, KEY, .fields = TR_MAKE_FIELDS(group_discover, .size = SIZE)};
  tr_packet_set_text(&packet, tr_str(name_of(f, rank)));
  deliver(f, rank, packet);
}

static void deliver_status(fixture_t *f, int rank, tr_packet_t packet, tr_status_t status) {
  tr_packet_set_status(&packet, status);
  tr_status_free(status);
  deliver(f, rank, packet);
}

static void lose(fixture_t *f, int rank) {
  tr_status_t reason = tr_error(TR_UNAVAILABLE, "the link has broken");
  f->members[rank].peer.is_lost = true;
  tr_dispatch_loss(tr_links_dispatcher(f->links), &f->members[rank].peer, reason);
  tr_status_free(reason);
}

// Starts an all-gather, and lets its group form.
static void start_gather(fixture_t *f) {
  tr_tensor_t value;
  assert_ok(tr_tensor_create(NULL, TR_INT32, TR_SHAPE(1), &value));
  *(int32_t *)tr_tensor_data(&value) = 7;
  tr_collective_t gather = {.kind = TR_ALL_GATHER, .group_key = KEY, .group_size = SIZE};
  f->services.collectives->run(f->services.collectives, &f->call, &gather, &value);
  for (int rank = 0; rank < SIZE; rank++) {
    if (rank != f->services.task) announce(f, rank);
  }
  assert_int_equal(f->done_count, 0);
}

static void assert_blames(fixture_t *f, int rank, tr_code_t code, const char *text) {
  assert_int_equal(f->done_count, 1);
  assert_non_null(tr_status_origin(f->status).task);
  assert_string_equal(tr_status_origin(f->status).task, name_of(f, rank));
  assert_fails(f->status, code, text);
}

static void a_lost_member_is_the_origin_of_the_failure(TR_UNUSED void **state) {
  fixture_t f;
  set_up(&f, 1);
  start_gather(&f);
  lose(&f, 2);
  assert_blames(&f, 2, TR_UNAVAILABLE, "the link has broken");
  assert_int_equal(f.members[0].last[TR_PACKET_INSTANCE_CANCEL].code, TR_UNAVAILABLE);
  lose(&f, 0);
  tear_down(&f);
}

static void a_member_that_only_the_leader_has_lost_is_the_origin(TR_UNUSED void **state) {
  fixture_t f;
  set_up(&f, 1);
  start_gather(&f);
  tr_packet_t result = {TR_PACKET_INSTANCE_RESULT, f.members[0].last[TR_PACKET_INSTANCE_JOIN].id,
                        .fields = TR_MAKE_FIELDS(instance_result, .lost_rank = 2)};
  deliver_status(&f, 0, result, tr_error(TR_UNAVAILABLE, "gone"));
  assert_blames(&f, 2, TR_UNAVAILABLE, "gone");
  tear_down(&f);
}

static void the_leader_tells_those_who_have_joined_which_rank_it_has_lost(TR_UNUSED void **state) {
  fixture_t f;
  set_up(&f, 0);
  for (int rank = 1; rank < SIZE; rank++) {
    tr_packet_t join = {TR_PACKET_INSTANCE_JOIN, 40 + rank,
                        .fields = TR_MAKE_FIELDS(instance_join, .instance = 9, .size = SIZE, .rank = rank)};
    assert_ok(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(0), &join.payload));
    deliver(&f, rank, join);
  }
  lose(&f, 2);
  tr_packet_t *result = &f.members[1].last[TR_PACKET_INSTANCE_RESULT];
  assert_int_equal(result->id, 41);
  assert_int_equal(TR_FIELDS(instance_result, result)->lost_rank, 2);
  assert_fails(tr_packet_status(result), TR_UNAVAILABLE, "has lost its member");
  tear_down(&f);
}

static void a_failed_member_has_two_seconds_to_come_back(TR_UNUSED void **state) {
  fixture_t f;
  set_up(&f, 0);
  start_gather(&f);
  tr_packet_t failure = {TR_PACKET_GROUP_FAILURE, KEY, .code = 0};
  tr_origin_t origin = {.task = name_of(&f, 1)};
  deliver_status(&f, 1, failure, tr_status_blame(tr_error(TR_DATA_LOSS, "first"), origin));
  test_clock_advance(f.env.timers, 1900 * TR_MILLISECOND);
  announce(&f, 1);
  test_clock_advance(f.env.timers, 5 * TR_SECOND);
  assert_int_equal(f.done_count, 0);

  deliver_status(&f, 1, failure, tr_status_blame(tr_error(TR_DATA_LOSS, "second"), origin));
  test_clock_advance(f.env.timers, 2100 * TR_MILLISECOND);
  assert_blames(&f, 1, TR_DATA_LOSS, "second");
  tear_down(&f);
}

static void a_cancelled_member_tells_the_group_with_itself_as_the_origin(TR_UNUSED void **state) {
  fixture_t f;
  set_up(&f, 0);
  start_gather(&f);
  tr_cancel_fire(&f.cancel, tr_error(TR_CANCELLED, "enough"));
  assert_fails(f.status, TR_CANCELLED, "enough");
  f.status = tr_packet_status(&f.members[2].last[TR_PACKET_GROUP_FAILURE]);
  assert_blames(&f, 0, TR_CANCELLED, "of collective group 5 has failed: enough");
  tear_down(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_lost_member_is_the_origin_of_the_failure),
      leak_checked_test(a_member_that_only_the_leader_has_lost_is_the_origin),
      leak_checked_test(the_leader_tells_those_who_have_joined_which_rank_it_has_lost),
      leak_checked_test(a_failed_member_has_two_seconds_to_come_back),
      leak_checked_test(a_cancelled_member_tells_the_group_with_itself_as_the_origin),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

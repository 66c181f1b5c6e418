// Receives at another task's home, which is a fake peer.
#include "rendezvous/global/client.h"

#include "rendezvous/global/packets.h"
#include "tests/support/support.h"

static const tr_task_t home = {.name = "/job:ps/replica:0/task:0", .address = "127.0.0.1:1"};

typedef struct {
  tr_peer_t peer;
  uint64_t request_id;  // Of the last request.
  int taken_count;      // The leases that ended with the tensor taken.
  int returned_count;   // The requests that ended without a tensor.

  tr_event_loop_t *loop;
  tr_links_t *links;
  tr_global_client_t client;
  tr_owner_t owner;
  tr_cancel_t cancel;
  int done_count;
  tr_status_t status;
  int64_t value;
} fixture_t;

static tr_status_t record_packet(tr_peer_t *peer, tr_packet_t *packet) {
  fixture_t *f = (fixture_t *)peer;
  if (packet->kind == TR_PACKET_GLOBAL_REQUEST) f->request_id = packet->id;
  if (packet->kind == TR_PACKET_GLOBAL_END)
    ++*(TR_FIELDS(global_end, packet)->is_taken ? &f->taken_count : &f->returned_count);
  tr_packet_deinit(packet);
  return TR_OK;
}

static void record_end(tr_global_transfer_t *transfer, tr_status_t status) {
  fixture_t *f = transfer->context;
  f->done_count++;
  f->status = status;
  if (!status) f->value = tr_tensor_int(&transfer->value, 0);
}

static void set_up(fixture_t *f) {
  static const tr_class_t type = {"fake home", NULL};
  *f = (fixture_t){.peer = {.address = home.address, .send = record_packet}};
  tr_object_init(&f->peer.object, &type);
  assert_ok(tr_event_loop_create(NULL, &f->loop));
  assert_ok(tr_links_create(f->loop, NULL, NULL, NULL, NULL, (tr_link_options_t){0}, &f->links));
  assert_ok(tr_links_add_peer(f->links, &f->peer));
  tr_global_client_init(&f->client, f->links);
}

static void tear_down(fixture_t *f) {
  tr_links_close(f->links);
  tr_event_loop_destroy(f->loop);
  tr_global_client_deinit(&f->client);
  tr_links_destroy(f->links);
  tr_cancel_deinit(&f->cancel);
}

static void start_receive(fixture_t *f) {
  tr_global_transfer_t transfer = {.name = tr_str("name"),
                                   .dtype = TR_INT64,
                                   .cancel = &f->cancel,
                                   .owner = &f->owner,
                                   .context = f,
                                   .done = record_end};
  tr_global_client_transfer(&f->client, &home, &transfer);
}

// Leases a tensor whose value is its serial number.
static void reply(fixture_t *f, uint64_t serial) {
  TR_CLEANUP(tr_packet_deinit)
  tr_packet_t packet = {TR_PACKET_GLOBAL_REPLY, f->request_id,
                        .fields = TR_MAKE_FIELDS(global_reply, .serial = serial)};
  assert_ok(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(1), &packet.payload));
  *(int64_t *)tr_tensor_data(&packet.payload) = (int64_t)serial;
  tr_dispatch(tr_links_dispatcher(f->links), &f->peer, &packet);
}

static void a_tensor_that_comes_twice_is_skipped(TR_UNUSED void **state) {
  fixture_t f;
  set_up(&f);
  start_receive(&f);
  reply(&f, 1);
  assert_int_equal(f.value, 1);
  start_receive(&f);
  reply(&f, 1);
  assert_int_equal(f.done_count, 1);
  reply(&f, 2);
  assert_int_equal(f.value, 2);
  assert_int_equal(f.taken_count, 3);
  tear_down(&f);
}

static void a_cancelled_receive_does_not_take_a_tensor_that_is_on_its_way(TR_UNUSED void **state) {
  fixture_t f;
  set_up(&f);
  start_receive(&f);
  tr_cancel_fire(&f.cancel, tr_error(TR_CANCELLED, "enough"));
  reply(&f, 1);
  assert_int_equal(f.done_count, 1);
  assert_fails(f.status, TR_CANCELLED, "enough");
  assert_int_equal(f.taken_count, 0);
  assert_int_equal(f.returned_count, 1);
  tear_down(&f);
}

static void a_lost_home_is_the_origin_of_the_failure(TR_UNUSED void **state) {
  fixture_t f;
  set_up(&f);
  start_receive(&f);
  tr_status_t reason = tr_error(TR_UNAVAILABLE, "the link has broken");
  tr_dispatch_loss(tr_links_dispatcher(f.links), &f.peer, reason);
  tr_status_free(reason);
  assert_non_null(tr_status_origin(f.status).task);
  assert_string_equal(tr_status_origin(f.status).task, home.name);
  assert_fails(f.status, TR_UNAVAILABLE, "the link has broken");
  tear_down(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_tensor_that_comes_twice_is_skipped),
      leak_checked_test(a_cancelled_receive_does_not_take_a_tensor_that_is_on_its_way),
      leak_checked_test(a_lost_home_is_the_origin_of_the_failure),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

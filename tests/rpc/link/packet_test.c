#include "rpc/grpc/async_client.h"
#include "rpc/link/dispatch.h"
#include "tests/support/support.h"

static void a_status_crosses_with_its_first_origin(TR_UNUSED void **state) {
  tr_status_t sent = tr_status_blame(tr_error(TR_DATA_LOSS, "torn"), (tr_origin_t){.node = "read"});
  sent = tr_status_blame(tr_status_annotate(sent, "restoring"),
                         (tr_origin_t){.task = "/job:ps/replica:0/task:1", .node = "caller"});
  TR_CLEANUP(tr_packet_deinit) tr_packet_t packet = {0};
  tr_packet_set_status(&packet, sent);
  tr_status_free(sent);

  tr_status_t received = tr_packet_status(&packet);
  assert_string_equal(tr_status_message(received), "restoring: torn");
  assert_string_equal(tr_status_origin(received).task, "/job:ps/replica:0/task:1");
  assert_string_equal(tr_status_origin(received).node, "read");
  assert_fails(received, TR_DATA_LOSS, "torn");
}

static void a_failed_call_gets_tensorflows_line_once_even_across_a_link(TR_UNUSED void **state) {
  const tr_unary_t call = {.address = "ps:1", .task = "/job:ps/replica:0/task:1", .method = "/Service/Method"};
  tr_status_t sent = tr_unary_blame_once(&call, tr_error(TR_UNAVAILABLE, "gone"));
  TR_CLEANUP(tr_packet_deinit) tr_packet_t packet = {0};
  tr_packet_set_status(&packet, sent);

  tr_status_t received = tr_unary_blame_once(&call, tr_packet_status(&packet));
  assert_string_equal(tr_status_message(received), tr_status_message(sent));
  assert_string_equal(tr_status_origin(received).task, call.task);
  assert_string_equal(tr_status_origin(received).method, call.method);
  assert_fails(received, TR_UNAVAILABLE, "GRPC error information from remote target /job:ps");
  tr_status_free(sent);
}

static void a_relayed_failure_still_gets_the_line_for_its_origin(TR_UNUSED void **state) {
  const tr_unary_t relay = {.address = "worker:1", .task = "/job:worker/replica:0/task:0", .method = "/Service/Pull"};
  const tr_unary_t origin = {.address = "ps:1", .task = "/job:ps/replica:0/task:1", .method = "/Service/Method"};
  tr_status_t status = tr_status_blame(tr_error(TR_UNAVAILABLE, "gone"), (tr_origin_t){.task = origin.task});
  status = tr_unary_blame_once(&origin, tr_unary_blame(&relay, status));
  assert_string_equal(tr_status_origin(status).task, origin.task);
  assert_string_equal(tr_status_origin(status).method, origin.method);
  assert_fails(status, TR_UNAVAILABLE, "GRPC error information from remote target /job:ps");
}

static void a_payload_that_is_only_a_message_gives_no_origin(TR_UNUSED void **state) {
  TR_CLEANUP(tr_packet_deinit) tr_packet_t packet = {.code = TR_ABORTED};
  tr_packet_set_text(&packet, tr_str("/job:ps/replica:0/task:1 is gone"));
  tr_status_t received = tr_packet_status(&packet);
  assert_null(tr_status_origin(received).task);
  assert_null(tr_status_origin(received).node);
  assert_fails(received, TR_ABORTED, "is gone");
}

typedef struct {
  int *clock;
  int received_count;
  int loss_time;
} module_t;

static void count(void *context, TR_UNUSED tr_peer_t *from, TR_UNUSED tr_packet_t *packet) {
  ((module_t *)context)->received_count++;
}

static void note_loss(void *context, TR_UNUSED tr_peer_t *peer, TR_UNUSED tr_status_t reason) {
  module_t *module = context;
  module->loss_time = ++*module->clock;
}

static void packets_go_to_their_module_and_losses_to_the_upper_one_first(TR_UNUSED void **state) {
  static const tr_packet_handler_t lower_kinds[] = {{1, .receive = count}, {0}};
  static const tr_packet_handler_t upper_kinds[] = {{2, .receive = count}, {3, .receive = count}, {0}};
  int clock = 0;
  module_t lower = {.clock = &clock};
  module_t upper = {.clock = &clock};
  tr_dispatcher_t dispatcher = {0};
  tr_dispatcher_add(&dispatcher, (tr_receiver_t){&lower, lower_kinds, note_loss});
  tr_dispatcher_add(&dispatcher, (tr_receiver_t){&upper, upper_kinds, note_loss});

  for (int kind = 0; kind < TR_MAX_PACKET_KINDS; kind++)
    tr_dispatch(&dispatcher, NULL, &(tr_packet_t){.kind = (tr_packet_kind_t)kind});
  tr_dispatch_loss(&dispatcher, NULL, TR_OK);

  assert_int_equal(lower.received_count, 1);
  assert_int_equal(upper.received_count, 2);
  assert_int_equal(upper.loss_time, 1);
  assert_int_equal(lower.loss_time, 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_status_crosses_with_its_first_origin),
      leak_checked_test(a_failed_call_gets_tensorflows_line_once_even_across_a_link),
      leak_checked_test(a_relayed_failure_still_gets_the_line_for_its_origin),
      leak_checked_test(a_payload_that_is_only_a_message_gives_no_origin),
      leak_checked_test(packets_go_to_their_module_and_losses_to_the_upper_one_first),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "rpc/link/framing.h"

#include "tensor/elements.h"
#include "tests/support/support.h"

enum { LARGE = 3 << 20, MAX_PACKETS = 8 };

typedef struct {
  tr_outbox_t outbox;
  tr_inbox_t inbox;
  tr_packet_t arrived[MAX_PACKETS];
  int arrived_count;
} wire_t;

static void clear(wire_t *wire) {
  tr_outbox_deinit(&wire->outbox);
  tr_inbox_deinit(&wire->inbox);
  for (int i = 0; i < wire->arrived_count; i++) tr_packet_deinit(&wire->arrived[i]);
}

static void add_packet(wire_t *wire, uint64_t id, const tr_tensor_t *payload) {
  tr_packet_t packet = {
      .kind = 3, .id = id, .fields = {{1, UINT64_MAX, 3}}, .payload = *payload, .may_be_overtaken = true};
  TR_AUTO_TENSOR content = {0};
  assert_ok(tr_outbox_prepare(NULL, &packet, &content));
  assert_ok(tr_outbox_add(&wire->outbox, &packet, &content));
}

static void keep(void *context, tr_packet_t *packet) {
  wire_t *wire = context;
  wire->arrived[wire->arrived_count++] = *packet;
  *packet = (tr_packet_t){0};
}

static void take_message(wire_t *wire, tr_buf_t *out_bytes) {
  tr_rope_t rope = tr_outbox_take(&wire->outbox);
  const tr_splice_t *splices = (const tr_splice_t *)rope.splices.data;
  size_t offset = 0;
  for (size_t i = 0; i < rope.splices.size / sizeof *splices; offset = splices[i++].offset) {
    tr_buf_append(out_bytes, rope.own.data + offset, splices[i].offset - offset);
    tr_buf_append(out_bytes, splices[i].bytes.data, splices[i].bytes.size);
  }
  tr_buf_append(out_bytes, rope.own.data + offset, rope.own.size - offset);
  tr_rope_deinit(&rope);
}

static void carry_one_message(wire_t *wire) {
  TR_AUTO_BUF bytes = {0};
  take_message(wire, &bytes);
  assert_ok(tr_inbox_read(&wire->inbox, (tr_reader_t){tr_buf_str(&bytes), NULL, bytes.size}, keep, wire));
}

static void make_large(tr_tensor_t *out_tensor) {
  assert_ok(tr_tensor_create(NULL, TR_UINT8, TR_SHAPE(1, 1, 1, 3, LARGE / 3), out_tensor));
  for (int i = 0; i < LARGE; i++) ((uint8_t *)tr_tensor_data(out_tensor))[i] = (uint8_t)(i % 251);
}

static void a_small_packet_overtakes_a_large_one_which_arrives_whole(TR_UNUSED void **state) {
  TR_CLEANUP(clear) wire_t wire = {0};
  TR_AUTO_TENSOR large = {0};
  TR_AUTO_TENSOR text = {0};
  make_large(&large);
  assert_ok(tr_tensor_of_string((tr_str_t){tr_tensor_data(&large), LARGE}, &text));
  add_packet(&wire, 1, &large);
  add_packet(&wire, 2, &text);
  carry_one_message(&wire);
  add_packet(&wire, 3, &(tr_tensor_t){0});
  while (!tr_outbox_is_empty(&wire.outbox)) carry_one_message(&wire);

  assert_int_equal(wire.arrived_count, 3);
  assert_int_equal(wire.arrived[0].id, 3);
  assert_int_equal(wire.arrived[0].fields.words[1], UINT64_MAX);
  assert_false(tr_tensor_is_set(&wire.arrived[0].payload));
  assert_true(tr_shape_equal(tr_tensor_shape(&wire.arrived[1].payload), tr_tensor_shape(&large)));
  assert_memory_equal(tr_tensor_data(&wire.arrived[1].payload), tr_tensor_data(&large), LARGE);
  assert_true(tr_str_equal(tr_tensor_string(&wire.arrived[2].payload, 0), tr_tensor_string(&text, 0)));
}

static void a_tensor_past_the_memory_limit_fails_alone(TR_UNUSED void **state) {
  TR_CLEANUP(clear) wire_t wire = {0};
  TR_AUTO_TENSOR large = {0};
  assert_ok(tr_memory_create(LARGE / 2, &wire.inbox.memory));
  make_large(&large);
  add_packet(&wire, 1, &large);
  while (!tr_outbox_is_empty(&wire.outbox)) carry_one_message(&wire);
  tr_tensor_t small = tr_tensor_scalar(TR_INT32, &(int32_t){7});
  add_packet(&wire, 2, &small);
  carry_one_message(&wire);
  assert_fails(tr_status_clone(wire.arrived[0].failure), TR_RESOURCE_EXHAUSTED, "memory limit");
  assert_int_equal(tr_tensor_int(&wire.arrived[1].payload, 0), 7);
  tr_memory_release(wire.inbox.memory);
}

static void a_message_that_is_cut_anywhere_is_refused(TR_UNUSED void **state) {
  TR_CLEANUP(clear) wire_t wire = {0};
  TR_AUTO_TENSOR text = {0};
  TR_AUTO_BUF bytes = {0};
  assert_ok(tr_tensor_of_string(tr_str("hello"), &text));
  add_packet(&wire, 1, &text);
  take_message(&wire, &bytes);
  for (size_t size = 1; size < bytes.size; size++) {
    assert_fails(tr_inbox_read(&wire.inbox, (tr_reader_t){{bytes.data, size}, NULL, size}, keep, &wire),
                 TR_INVALID_ARGUMENT, "malformed");
  }
  assert_int_equal(wire.arrived_count, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_small_packet_overtakes_a_large_one_which_arrives_whole),
      leak_checked_test(a_tensor_past_the_memory_limit_fails_alone),
      leak_checked_test(a_message_that_is_cut_anywhere_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

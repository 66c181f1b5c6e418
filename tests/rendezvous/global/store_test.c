#include "rendezvous/global/store.h"

#include "tests/support/support.h"

enum { LIMIT = 1 << 20, LARGE = LIMIT / 5 / sizeof(int32_t) };

typedef struct {
  tr_store_waiter_t base;
  int done_count;
  tr_code_t code;
} waiter_t;

static void record(tr_store_waiter_t *base, tr_status_t status) {
  waiter_t *waiter = TR_CONTAINER_OF(base, waiter_t, base);
  waiter->done_count++;
  waiter->code = tr_status_code(status);
  tr_status_free(status);
}

static void open_store(tr_global_store_t *store) {
  tr_memory_t *memory;
  assert_ok(tr_memory_create(LIMIT, &memory));
  tr_global_store_init(store, memory);
}

static void close_store(tr_global_store_t *store) {
  tr_global_store_deinit(store);
  assert_int_equal(tr_memory_in_use(store->memory), 0);
  tr_memory_release(store->memory);
}

static void start_send(tr_global_store_t *store, waiter_t *sender, int32_t value, int64_t length) {
  *sender = (waiter_t){.base.done = record};
  assert_ok(tr_tensor_create(store->memory, TR_INT32, TR_SHAPE(length), &sender->base.value));
  *(int32_t *)tr_tensor_data(&sender->base.value) = value;
  tr_global_store_send(store, tr_str("name"), &sender->base);
}

static void park(tr_global_store_t *store, int32_t value, int64_t length) {
  waiter_t sender;
  start_send(store, &sender, value, length);
  assert_int_equal(sender.done_count, 1);
}

static void start_receive(tr_global_store_t *store, waiter_t *receiver, bool leases) {
  *receiver = (waiter_t){.base = {.leases = leases, .done = record}};
  tr_global_store_receive(store, tr_str("name"), &receiver->base);
}

static int64_t value_of(waiter_t *receiver) {
  assert_int_equal(receiver->done_count, 1);
  int64_t value = tr_tensor_int(&receiver->base.value, 0);
  tr_tensor_release(&receiver->base.value);
  return value;
}

static int64_t take(tr_global_store_t *store) {
  waiter_t receiver;
  start_receive(store, &receiver, false);
  return value_of(&receiver);
}

static void nobody_overtakes_a_lease_that_comes_back(TR_UNUSED void **state) {
  tr_global_store_t store;
  waiter_t lease_holder, next;
  open_store(&store);
  park(&store, 1, 1);
  park(&store, 2, 1);
  start_receive(&store, &lease_holder, true);
  start_receive(&store, &next, true);
  assert_int_equal(value_of(&lease_holder), 1);
  assert_int_equal(next.done_count, 0);

  tr_global_store_cancel(&store, &lease_holder.base, false);
  assert_int_equal(value_of(&next), 1);
  tr_global_store_cancel(&store, &next.base, true);
  assert_int_equal(take(&store), 2);
  close_store(&store);
}

static void a_tensor_that_is_cleared_while_leased_does_not_come_back(TR_UNUSED void **state) {
  for (int is_taken = 0; is_taken < 2; is_taken++) {
    tr_global_store_t store;
    waiter_t lease_holder;
    open_store(&store);
    park(&store, 1, 1);
    start_receive(&store, &lease_holder, true);
    tr_global_store_clear(&store, TR_OK);
    park(&store, 2, 1);
    tr_global_store_cancel(&store, &lease_holder.base, is_taken);
    assert_int_equal(value_of(&lease_holder), 1);
    assert_int_equal(take(&store), 2);
    close_store(&store);
  }
}

static void held_senders_go_on_in_order_as_memory_is_freed(TR_UNUSED void **state) {
  tr_global_store_t store;
  waiter_t large, withdrawn, small;
  open_store(&store);
  park(&store, 1, LARGE);
  assert_ok(tr_memory_reserve(store.memory, LIMIT / 2));
  start_send(&store, &large, 2, LARGE);
  start_send(&store, &withdrawn, 3, 1);
  start_send(&store, &small, 4, 1);
  tr_global_store_cancel(&store, &withdrawn.base, false);
  tr_global_store_retry_held(&store);
  assert_int_equal(large.done_count + small.done_count, 0);

  tr_memory_unreserve(store.memory, LIMIT / 2);
  tr_global_store_retry_held(&store);
  assert_int_equal(large.done_count + small.done_count, 2);
  assert_int_equal(withdrawn.done_count, 0);
  assert_int_equal(take(&store), 1);
  assert_int_equal(take(&store), 2);
  assert_int_equal(take(&store), 4);
  close_store(&store);
}

static void tiny_tensors_fill_half_the_budget_and_no_more(TR_UNUSED void **state) {
  tr_global_store_t store;
  waiter_t sender;
  open_store(&store);
  do start_send(&store, &sender, 0, 1);
  while (sender.done_count);
  assert_in_range(tr_memory_in_use(store.memory), LIMIT / 20 * 9, LIMIT / 2 + 1024);
  take(&store);
  assert_int_equal(sender.done_count, 1);
  close_store(&store);
}

static void a_receive_whose_token_has_fired_takes_nothing(TR_UNUSED void **state) {
  tr_global_store_t store;
  tr_cancel_t cancel = {0};
  waiter_t receiver = {.base = {.cancel = &cancel, .done = record}};
  open_store(&store);
  tr_global_store_receive(&store, tr_str("name"), &receiver.base);
  tr_cancel_fire(&cancel, tr_error(TR_DEADLINE_EXCEEDED, "too late"));
  park(&store, 7, 1);
  assert_int_equal(receiver.code, TR_DEADLINE_EXCEEDED);
  assert_int_equal(take(&store), 7);
  tr_cancel_deinit(&cancel);
  close_store(&store);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(nobody_overtakes_a_lease_that_comes_back),
      leak_checked_test(a_tensor_that_is_cleared_while_leased_does_not_come_back),
      leak_checked_test(held_senders_go_on_in_order_as_memory_is_freed),
      leak_checked_test(tiny_tensors_fill_half_the_budget_and_no_more),
      leak_checked_test(a_receive_whose_token_has_fired_takes_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

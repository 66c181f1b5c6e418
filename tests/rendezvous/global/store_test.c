#include "rendezvous/global/store.h"

#include "tests/support/support.h"

enum { LIMIT = 1 << 20, LARGE = LIMIT / 5 / sizeof(int32_t) };

typedef struct {
  tr_party_t party;
  int answers;
  tr_code_t code;
} customer_t;

static void answer(TR_UNUSED tr_store_t *store, tr_party_t *party, tr_status_t status) {
  customer_t *customer = TR_CONTAINER_OF(party, customer_t, party);
  customer->answers++;
  customer->code = tr_status_code(status);
  tr_status_free(status);
}

static void open_store(tr_store_t *store) {
  *store = (tr_store_t){.answer = answer};
  assert_ok(tr_memory_create(LIMIT, &store->memory));
  tr_store_init(store);
}

static void close_store(tr_store_t *store) {
  tr_store_deinit(store);
  assert_int_equal(tr_memory_in_use(store->memory), 0);
  tr_memory_release(store->memory);
}

static void start_send(tr_store_t *store, customer_t *sender, int32_t value, int64_t length) {
  *sender = (customer_t){0};
  assert_ok(tr_tensor_create(store->memory, TR_INT32, TR_SHAPE(length), &sender->party.value));
  *(int32_t *)tr_tensor_data(&sender->party.value) = value;
  tr_store_send(store, tr_str("name"), &sender->party);
}

static void park(tr_store_t *store, int32_t value, int64_t length) {
  customer_t sender;
  start_send(store, &sender, value, length);
  assert_int_equal(sender.answers, 1);
}

static void start_receive(tr_store_t *store, customer_t *receiver, bool borrows) {
  *receiver = (customer_t){.party.borrows = borrows};
  tr_store_receive(store, tr_str("name"), &receiver->party);
}

static int64_t value_of(customer_t *receiver) {
  assert_int_equal(receiver->answers, 1);
  int64_t value = tr_tensor_int(&receiver->party.value, 0);
  tr_tensor_release(&receiver->party.value);
  return value;
}

static int64_t take(tr_store_t *store) {
  customer_t receiver;
  start_receive(store, &receiver, false);
  return value_of(&receiver);
}

static void nobody_overtakes_a_loan_that_comes_back(TR_UNUSED void **state) {
  tr_store_t store;
  customer_t borrower, next;
  open_store(&store);
  park(&store, 1, 1);
  park(&store, 2, 1);
  start_receive(&store, &borrower, true);
  start_receive(&store, &next, true);
  assert_int_equal(value_of(&borrower), 1);
  assert_int_equal(next.answers, 0);

  tr_store_withdraw(&store, &borrower.party, false);
  assert_int_equal(value_of(&next), 1);
  tr_store_withdraw(&store, &next.party, true);
  assert_int_equal(take(&store), 2);
  close_store(&store);
}

static void a_tensor_that_is_cleared_while_on_loan_does_not_come_back(TR_UNUSED void **state) {
  for (int keeps_loan = 0; keeps_loan < 2; keeps_loan++) {
    tr_store_t store;
    customer_t borrower;
    open_store(&store);
    park(&store, 1, 1);
    start_receive(&store, &borrower, true);
    tr_store_clear(&store, TR_OK);
    park(&store, 2, 1);
    tr_store_withdraw(&store, &borrower.party, keeps_loan);
    assert_int_equal(value_of(&borrower), 1);
    assert_int_equal(take(&store), 2);
    close_store(&store);
  }
}

static void held_senders_go_on_in_order_as_memory_is_freed(TR_UNUSED void **state) {
  tr_store_t store;
  customer_t large, withdrawn, small;
  open_store(&store);
  park(&store, 1, LARGE);
  assert_ok(tr_memory_reserve(store.memory, LIMIT / 2));
  start_send(&store, &large, 2, LARGE);
  start_send(&store, &withdrawn, 3, 1);
  start_send(&store, &small, 4, 1);
  tr_store_withdraw(&store, &withdrawn.party, false);
  tr_store_review(&store);
  assert_int_equal(large.answers + small.answers, 0);

  tr_memory_unreserve(store.memory, LIMIT / 2);
  tr_store_review(&store);
  assert_int_equal(large.answers + small.answers, 2);
  assert_int_equal(withdrawn.answers, 0);
  assert_int_equal(take(&store), 1);
  assert_int_equal(take(&store), 2);
  assert_int_equal(take(&store), 4);
  close_store(&store);
}

static void tiny_tensors_fill_half_the_budget_and_no_more(TR_UNUSED void **state) {
  tr_store_t store;
  customer_t sender;
  open_store(&store);
  do start_send(&store, &sender, 0, 1);
  while (sender.answers);
  assert_in_range(tr_memory_in_use(store.memory), LIMIT / 20 * 9, LIMIT / 2 + 1024);
  take(&store);
  assert_int_equal(sender.answers, 1);
  close_store(&store);
}

static void a_receive_whose_token_has_fired_takes_nothing(TR_UNUSED void **state) {
  tr_store_t store;
  tr_cancel_t cancel = {0};
  customer_t receiver = {.party.cancel = &cancel};
  open_store(&store);
  tr_store_receive(&store, tr_str("name"), &receiver.party);
  tr_cancel_fire(&cancel, tr_error(TR_DEADLINE_EXCEEDED, "too late"));
  park(&store, 7, 1);
  assert_int_equal(receiver.code, TR_DEADLINE_EXCEEDED);
  assert_int_equal(take(&store), 7);
  tr_cancel_deinit(&cancel);
  close_store(&store);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(nobody_overtakes_a_loan_that_comes_back),
      leak_checked_test(a_tensor_that_is_cleared_while_on_loan_does_not_come_back),
      leak_checked_test(held_senders_go_on_in_order_as_memory_is_freed),
      leak_checked_test(tiny_tensors_fill_half_the_budget_and_no_more),
      leak_checked_test(a_receive_whose_token_has_fired_takes_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
